#include "cuda/merges/editor.h"

#include <algorithm>

#include "cuda/families/families.h"
#include "program/schedule.h"

namespace stoker::cuda {

using program::Buffer;
using program::BufferId;
using program::Expression;
using program::Step;

Editor::Editor(const Settings& settings, program::Program& program)
    : settings_(settings),
      program_(program),
      readers_(program.buffers.size()),
      writers_(program.buffers.size()) {
  for (int index = 0; index < size(); ++index) track(index, true);
}

void Editor::track(int index, bool add) {
  const auto update = [&](std::vector<int>& steps) {
    std::erase(steps, index);
    if (add) steps.push_back(index);
  };
  for (const BufferId buffer : reads(step(index))) update(readers_[buffer]);
  for (const BufferId buffer : writes(step(index))) update(writers_[buffer]);
}

std::vector<int> Editor::waits_for(const Step& waiting) const {
  std::vector<int> after;
  for (const int before : waiting.after) {
    const std::vector<int> more =
        step(before).stages.empty() ? waits_for(step(before)) : std::vector{before};
    after.insert(after.end(), more.begin(), more.end());
  }
  return after;
}

std::optional<int> Editor::writer(BufferId buffer) const {
  if (program_.buffers[buffer].kind != Buffer::Kind::scratch || writers_[buffer].size() != 1)
    return std::nullopt;
  return writers_[buffer][0];
}

std::optional<int> Editor::producer(const Expression& operand) const {
  const program::Access* access = operand.plain();
  const std::optional<int> writer = access != nullptr ? this->writer(access->buffer) : std::nullopt;
  if (!writer) return std::nullopt;
  const Expression& epilogue = step(*writer).stages.back().epilogue;
  const bool is_alike = !epilogue.shape.empty() && !operand.shape.empty() &&
                        epilogue.shape.back() == operand.shape.back() &&
                        ir::product(epilogue.shape) == ir::product(operand.shape);
  const auto into_buffer = [&](const program::Store& store) {
    return store.access.buffer == access->buffer;
  };
  if (!is_alike || std::ranges::count_if(epilogue.stores, into_buffer) != 1) return std::nullopt;
  const std::optional<Expression> loaded = program::reshaped(operand, epilogue.shape);
  if (!loaded || std::ranges::find_if(epilogue.stores, into_buffer)->access != *loaded->plain())
    return std::nullopt;
  return writer;
}

std::optional<int> Editor::private_producer(const Expression& operand, int reader) const {
  const std::optional<int> writer = producer(operand);
  if (!writer || step(*writer).stages.size() != 1 ||
      step(*writer).stages[0].epilogue.stores.size() != 1)
    return std::nullopt;
  const BufferId buffer = operand.plain()->buffer;
  ptrdiff_t loads = 0;
  const auto count_loads = [&](const Expression& code) {
    loads += std::ranges::count_if(code.terms, [&](const program::Term& term) {
      return term.as<program::Load>() != nullptr &&
             term.as<program::Load>()->access.buffer == buffer;
    });
  };
  for (const program::Stage& stage : step(reader).stages) {
    std::ranges::for_each(stage.operands, count_loads);
    count_loads(stage.epilogue);
  }
  return loads == 1 && readers_[buffer].size() == 1 ? writer : std::nullopt;
}

BufferId Editor::add_buffer(Buffer buffer) {
  program_.buffers.push_back(std::move(buffer));
  readers_.emplace_back();
  writers_.emplace_back();
  return static_cast<BufferId>(program_.buffers.size() - 1);
}

bool Editor::can_run(const Step& step) const {
  // Kernels hand values from stage to stage in 16 bits.
  const bool is_wide = std::ranges::any_of(step.stages, &program::Stage::has_wide_operands);
  return !(is_wide && step.stages.size() > 1) && !choices_for(site(step)).empty();
}

int Editor::add(Step step) {
  program_.steps.push_back(std::move(step));
  track(size() - 1, true);
  return size() - 1;
}

void Editor::replace(int index, Step step) {
  track(index, false);
  program_.steps[index] = std::move(step);
  track(index, true);
}

void Editor::remove(int index) { replace(index, {.after = step(index).after}); }

bool Editor::try_merge(const std::vector<int>& producers, int index, Step last) {
  Step merged = std::move(last);
  for (size_t i = producers.size(); i-- > 0;) merged = joined(step(producers[i]), merged);
  const auto set_kinds = [&](Buffer::Kind kind) {
    for (const int producer : producers) program_.buffers[writes(step(producer))[0]].kind = kind;
  };

  set_kinds(Buffer::Kind::internal);
  if (!can_run(merged)) {
    set_kinds(Buffer::Kind::scratch);
    return false;
  }
  for (const int producer : producers) remove(producer);
  replace(index, std::move(merged));
  return true;
}

void Editor::finish() {
  for (Step& waiting : program_.steps) waiting.after = waits_for(waiting);
  program::schedule(program_.steps);
}

Step joined(Step first, const Step& second) {
  first.stages.insert(first.stages.end(), second.stages.begin(), second.stages.end());
  ir::Origins& origins = first.origins;
  origins.insert(origins.end(), second.origins.begin(), second.origins.end());
  std::ranges::sort(origins);
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  first.after = second.after;
  return first;
}

Expression load_of(BufferId buffer, DataType type, const ir::Shape& shape) {
  return {shape, {{type, program::Load{{buffer, program::Affine::dense(shape)}}}}};
}

program::Stage sum_into(Expression operand, ir::Axes axes, BufferId buffer,
                        const ir::Shape& shape) {
  return {ir::Reduce{ir::Combine::sum, std::move(axes)},
          {std::move(operand)},
          {shape,
           {{DataType::float32, program::Anchored{}}},
           {{0, {buffer, program::Affine::dense(shape)}}}}};
}

}  // namespace stoker::cuda
