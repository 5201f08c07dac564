#include "cli/calibration.h"

#include <cstring>

#include "cli/common/errors.h"
#include "cli/common/text.h"
#include "cli/data_sets.h"
#include "cli/image_files.h"
#include "cli/pictures.h"
#include "cli/terminal.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

/// Samples, and the model that takes them.
struct Material {
  Model model;
  std::vector<NamedTensors> samples;
};

struct Contents {
  std::vector<std::string> pictures, tensors;
  bool has_data_sets = false;
};

/// Pictures may be in folders by class.
Contents list_folder(const std::string& folder) {
  if (!fs::is_directory(folder)) fail("There is no folder {}.", folder);
  Contents contents;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != end(entry); ++entry) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (name.starts_with("test_data_set_") || name.starts_with("output_0.")) {
      contents.has_data_sets = true;
    } else if (is_named_like_picture(path)) {
      contents.pictures.push_back(path);
    } else if (path.extension() == ".npy" || path.extension() == ".pb") {
      contents.tensors.push_back(path);
    }
  }
  std::ranges::sort(contents.pictures);
  return contents;
}

/// A single sample gets a batch axis, and is repeated to fill a batch that the model fixes.
Tensor as_batch(Tensor tensor, const TensorInfo& input) {
  Shape shape = tensor.shape();
  if (shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
  tensor.resize(shape);
  if (shape.empty() || shape.size() != input.shape.size() || shape[0] != 1 || input.shape[0] <= 1) {
    return tensor;
  }
  shape[0] = input.shape[0];
  const Tensor batch(tensor.type(), shape);
  for (size_t at = 0; at < batch.bytes(); at += tensor.bytes()) {
    std::memcpy(static_cast<std::byte*>(batch.data()) + at, tensor.data(), tensor.bytes());
  }
  return batch;
}

Material read_material(const Model& model, const Options& options) {
  const std::string& folder = options.calibrate;
  const auto [pictures, tensors, has_data_sets] = list_folder(folder);
  Material material{model};
  if (has_data_sets || model.inputs().size() != 1) {
    for (const DataSet& set : read_data_sets(model, folder)) {
      material.samples.push_back(with_names(model, set.inputs));
    }
    return material;
  }
  if (pictures.empty() == tensors.empty()) {
    fail("The folder {} must have either pictures (PNG or JPEG) or tensors (.npy or .pb).", folder);
  }
  if (!pictures.empty() && !takes_any_picture(model.inputs()[0])) {
    material.model = with_pictures(model, model.inputs()[0], options, pictures.front());
  }
  const TensorInfo& input = material.model.inputs()[0];
  for (const std::string& path : pictures.empty() ? tensors : pictures) {
    material.samples.push_back({{input.name, as_batch(read_input(input, path), input)}});
  }
  return material;
}

Scales calibrated(const Model& model, const Options& options, const Progress& progress) {
  const Material material = read_material(model, options);
  CalibrationOptions settings{.threads = options.threads, .progress = progress};
  settings.tolerance = options.int8_tolerance.value_or(settings.tolerance);
  const Calibration calibration = calibrate(material.model, material.samples, settings);
  const std::string report = to_string(calibration);
  for (const std::string_view line : split(report, "\n")) print_note(line);
  for (const CalibratedTensor& it : calibration.tensors) {
    if (!options.verbose || it.scale == 0) continue;
    print_note(fmt::format("'{}': scale {:.4g}, error {:.3g}, {:.1f}% of the multiply-adds, in {}",
                           it.name, it.scale, it.error, 100 * it.share,
                           it.reason.empty() ? "8 bits" : "floats"));
  }
  return calibration.scales();
}

}  // namespace

bool has_int8_flags(const Options& options) {
  return !options.calibrate.empty() || !options.scales.empty() || !options.save_scales.empty();
}

void apply_int8_flags(const Model& model, const Options& options, BuildOptions& settings) {
  if (settings.precision != Precision::int8) {
    if (has_int8_flags(options)) fail<UsageError>("Calibration and scales need --precision int8.");
    return;
  }
  if (!options.save_scales.empty()) check_destination(options.model, options.save_scales);
  if (!options.scales.empty()) settings.scales = read_scales(options.scales);
  if (!options.calibrate.empty()) settings.scales = calibrated(model, options, settings.progress);
  if (!settings.scales && !is_quantized(model)) {
    fail("INT8 needs --calibrate with a folder of typical inputs, or --scales with a cache.");
  }
}

}  // namespace stoker::cli
