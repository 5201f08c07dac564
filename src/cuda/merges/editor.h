#pragma once

#include "cuda/codegen/site.h"

namespace stoker::cuda {

/// Rewrites a program's steps, and keeps track of who reads and writes what.
class Editor {
 public:
  Editor(const Settings& settings, program::Program& program);

  program::Program& program() { return program_; }
  int size() const { return static_cast<int>(program_.steps.size()); }
  const program::Step& step(int index) const { return program_.steps[index]; }
  Site site(const program::Step& step) const { return {settings_, program_, step}; }
  const std::vector<int>& readers(program::BufferId buffer) const { return readers_[buffer]; }

  /// The steps that one waits for, with those that were removed left out.
  std::vector<int> waits_for(const program::Step& waiting) const;

  /// The one step that writes a scratch buffer.
  std::optional<int> writer(program::BufferId buffer) const;
  /// The same, if its last stage stores just what `operand` loads.
  std::optional<int> producer(const program::Expression& operand) const;
  /// The same, if that step does nothing else and only `reader` needs it.
  std::optional<int> private_producer(const program::Expression& operand, int reader) const;

  program::BufferId add_buffer(program::Buffer buffer);
  bool can_run(const program::Step& step) const;
  /// Returns its index.
  int add(program::Step step);
  void replace(int index, program::Step step);
  /// Those that waited for it wait for what it did.
  void remove(int index);

  /// Puts private producers' stages before those of `last`, which takes the place of step `index`,
  /// if some kernel can run them as one.
  bool try_merge(const std::vector<int>& producers, int index, program::Step last);

  /// Leaves the program in order.
  void finish();

 private:
  void track(int index, bool add);

  const Settings& settings_;
  program::Program& program_;
  std::vector<std::vector<int>> readers_, writers_;
};

/// The stages and origins of both steps. It waits for what the second does.
program::Step joined(program::Step first, const program::Step& second);

/// An operand that loads all of a buffer.
program::Expression load_of(program::BufferId buffer, DataType type, const ir::Shape& shape);

/// A stage that sums `operand` over `axes` into all of a buffer. Where `shape` has room for more
/// than one sum, the merge that makes the stage says how the kernel fills it.
program::Stage sum_into(program::Expression operand, ir::Axes axes, program::BufferId buffer,
                        const ir::Shape& shape);

}  // namespace stoker::cuda
