#include "cli/subject.h"

#include "cli/calibration.h"
#include "cli/common/made_up.h"
#include "cli/pictures.h"
#include "cli/terminal.h"

namespace stoker::cli {
namespace {

std::optional<Engine> load_if_engine(const Options& options) {
  if (!is_engine_file(options.model)) return std::nullopt;
  const ProgressBar bar;
  return load(options.model, {options.device, options.threads, options.target, bar.callback()});
}

}  // namespace

Subject::Subject(const Options& options)
    : options_(options),
      loaded_(load_if_engine(options)),
      model_(loaded_ ? loaded_->model() : Model::read(options.model, options.weights)) {
  if (const std::optional<Model> changed = taking_pictures(model_, options)) {
    model_ = *changed;
    is_changed_ = true;
  }
  profiles_ = parse_profiles(model_, options.shapes);
}

Engine Subject::engine(std::span<const Inputs> samples) const {
  const bool suits = loaded_ && !is_changed_ && !has_int8_flags(options_) &&
                     options_.max_batch <= loaded_->max_batch() &&
                     options_.precision.value_or(loaded_->precision()) == loaded_->precision();
  return suits ? *loaded_ : rebuild(samples);
}

Engine Subject::rebuild(std::span<const Inputs> samples) const {
  const ProgressBar bar;
  BuildOptions settings{.device = options_.device,
                        .profiles = profiles_,
                        .max_batch = options_.max_batch,
                        .threads = options_.threads,
                        .target = options_.target,
                        .progress = bar.callback(),
                        .self_check = !options_.skip_self_check};
  if (loaded_) {
    settings.precision = loaded_->precision();
    settings.metadata = loaded_->metadata();
    if (loaded_->precision() == Precision::int8) settings.scales = loaded_->scales();
    settings.max_batch = std::max(settings.max_batch, loaded_->max_batch());
    if (profiles_.empty() && !is_changed_) settings.profiles = loaded_->profiles();
  }
  settings.precision = options_.precision.value_or(settings.precision);
  if (Profile seen = covering(model_, samples); settings.profiles.empty() && !seen.empty()) {
    settings.profiles.push_back(std::move(seen));
  }
  for (const Inputs& sample : samples) {
    if (std::ranges::all_of(sample, &Tensor::operator bool))
      settings.samples.push_back(with_names(model_, sample));
  }
  apply_int8_flags(model_, options_, settings);
  Engine engine = stoker::build(model_, settings);
  if (!options_.save_scales.empty()) write_scales(options_.save_scales, engine.scales());
  return engine;
}

std::vector<Shape> Subject::shapes(const Engine& engine, const Inputs& given) const {
  const std::vector<TensorInfo>& inputs = model_.inputs();
  std::vector<std::optional<Shape>> known(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < given.size() && given[i]) {
      known[i] = given[i].shape();
    } else if (!profiles_.empty() && profiles_[0].contains(inputs[i].name)) {
      known[i] = profiles_[0].at(inputs[i].name).opt;
    }
  }
  return complete_shapes(engine, known);
}

Inputs Subject::complete(const Engine& engine, Inputs given) const {
  const std::vector<Shape> wanted = shapes(engine, given);
  engine.output_shapes(wanted);  // Refuses a wrong shape before any memory is spent on it.
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[i] = random_input(model_.inputs()[i], wanted[i]);
  }
  return given;
}

}  // namespace stoker::cli
