#include "cli/pictures.h"

#include <filesystem>

#include "cli/common/errors.h"
#include "cli/common/text.h"
#include "cli/image_files.h"
#include "cli/inputs.h"

namespace stoker::cli {

namespace fs = std::filesystem;

bool is_named_like_picture(const fs::path& path) {
  std::string suffix = path.extension();
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return suffix == ".png" || suffix == ".jpg" || suffix == ".jpeg";
}

bool takes_any_picture(const TensorInfo& input) {
  return input.type == DataType::uint8 && input.shape.size() == 4 && input.shape[1] == kOpen &&
         input.shape[2] == kOpen && input.shape[3] == 3;
}

Model with_pictures(const Model& model, const TensorInfo& input, const Options& options,
                    const std::string& sample) {
  ImageInput image = options.image.value_or(ImageInput{});
  image.name = input.name;
  Shape size;
  if (!options.size.empty()) {
    size = parse_shape(options.size);
    if (size.size() != 2) fail<UsageError>("--size is HEIGHTxWIDTH, not '{}'.", options.size);
  } else if (!sample.empty() && input.shape.size() == 4 && input.shape[2] == kOpen) {
    const Shape shape = read_picture(sample).shape();
    size = {shape[1], shape[2]};
  }
  if (!size.empty()) std::tie(image.height, image.width) = std::pair(size[0], size[1]);
  return with_image_input(model, image);
}

std::vector<std::string> picture_files(const std::string& path) {
  std::vector<std::string> files;
  if (std::error_code absent; !fs::is_directory(path, absent)) {
    if (is_named_like_picture(path)) files.push_back(path);
    return files;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const fs::path& file = entry.path();
    const bool is_hidden = file.filename().string().starts_with('.');
    if (is_named_like_picture(file) && !is_hidden) files.push_back(file);
  }
  if (files.empty()) fail("The folder {} has no PNG or JPEG file.", path);
  std::ranges::sort(files);
  return files;
}

std::optional<Model> taking_pictures(const Model& model, const Options& options) {
  const bool has_settings = options.image || !options.size.empty();
  std::map<size_t, std::string> samples;
  for (const std::string& name : options.image_inputs) {
    samples[parse_assignment(model, name + '=').input];
  }
  for (const std::string& flag : options.inputs) {
    const auto [index, path] = parse_assignment(model, flag);
    const std::vector<std::string> files = picture_files(path);
    if (!files.empty() && (has_settings || !takes_any_picture(model.inputs()[index]))) {
      samples[index] = files.front();
    }
  }
  if (has_settings && samples.empty() && options.calibrate.empty()) {
    fail<UsageError>("Picture flags need a picture: give one with --input, or use --image NAME.");
  }
  std::optional<Model> changed;
  for (const auto& [index, sample] : samples) {
    changed = with_pictures(changed.value_or(model), model.inputs()[index], options, sample);
  }
  return changed;
}

}  // namespace stoker::cli
