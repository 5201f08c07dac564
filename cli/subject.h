#pragma once

#include "cli/inputs.h"
#include "cli/options.h"

namespace stoker::cli {

/// What a command works on: the MODEL argument, be it a model or an engine file.
class Subject {
 public:
  explicit Subject(const Options& options);

  const Model& model() const { return model_; }

  /// An engine file as it is, unless another precision is asked for. A model is built for --shape,
  /// or else for the shapes of `samples`.
  Engine engine(std::span<const Inputs> samples = {}) const;
  /// Builds in any case. What the flags leave out is as in the engine file.
  Engine rebuild(std::span<const Inputs> samples = {}) const;

  /// The shapes of the given inputs. The others' come from --shape, or else are typical.
  std::vector<Shape> shapes(const Engine& engine, const Inputs& given) const;
  /// Fills in random tensors of those shapes.
  Inputs complete(const Engine& engine, Inputs given) const;

 private:
  const Options& options_;
  std::optional<Engine> loaded_;
  Model model_;
  /// Whether image input has been added, so that the loaded engine and its profiles don't fit.
  bool is_changed_ = false;
  std::vector<Profile> profiles_;
};

}  // namespace stoker::cli
