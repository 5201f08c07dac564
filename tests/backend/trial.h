#pragma once

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "program/backend.h"

namespace stoker::testing {

using Literals = std::vector<ir::Literal>;

/// A plan with its ports in the device's memory.
class Trial {
 public:
  Trial(const program::Backend& backend, const program::Executable& executable,
        program::Workspace& workspace, const ir::Graph& graph, const ir::Sizes& sizes,
        const Literals& inputs)
      : workspace_(workspace), plan_(executable.bind(sizes, workspace)), host_inputs_(inputs) {
    const auto allocate = [&](size_t bytes) {
      return memory_.emplace_back(backend.allocate(bytes + kGuard)).get();
    };
    for (const ir::Literal& input : inputs) inputs_.push_back(allocate(input.bytes.size));
    for (const ir::Port& port : graph.outputs) {
      const ir::Type& type = graph[port.node].type;
      ir::Literal& blank = blanks_.emplace_back(type.element, ir::evaluate(type.shape, sizes));
      blank.bytes.size = blank.count() * size_of(blank.type);
      outputs_.push_back(allocate(blank.bytes.size));
    }
  }

  /// Fills the outputs, and a guard after each, with `poison`, and runs once.
  Literals run(uint8_t poison) {
    Literals results = blanks_;
    std::vector<std::byte*> host;
    for (ir::Literal& result : results) {
      const auto bytes = allocate_bytes(result.bytes.size + kGuard);
      std::memset(host.emplace_back(bytes.get()), poison, result.bytes.size + kGuard);
      result.bytes.data = bytes;
    }
    execute(host);
    for (size_t i = 0; i < host.size(); ++i) {
      const std::span guard(host[i] + results[i].bytes.size, kGuard);
      if (std::ranges::count(guard, std::byte{poison}) != kGuard) fail("wrote past output {}", i);
    }
    workspace_.check_status();
    return results;
  }

 private:
  static constexpr size_t kGuard = 256;

  void execute(const std::vector<std::byte*>& host) {
    Stream stream = workspace_.stream();
    workspace_.enter(stream);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Bytes& bytes = host_inputs_[i].bytes;
      workspace_.copy(inputs_[i], bytes.data.get(), bytes.size, stream);
    }
    for (size_t i = 0; i < host.size(); ++i) {
      workspace_.copy(outputs_[i], host[i], blanks_[i].bytes.size + kGuard, stream);
    }
    const std::vector<const void*> inputs(inputs_.begin(), inputs_.end());
    plan_->run({inputs, outputs_}, stream);
    for (size_t i = 0; i < host.size(); ++i) {
      workspace_.copy(host[i], outputs_[i], blanks_[i].bytes.size + kGuard, stream);
    }
    workspace_.leave(stream);
    workspace_.wait(stream);
  }

  program::Workspace& workspace_;
  std::unique_ptr<program::Plan> plan_;
  const Literals& host_inputs_;
  /// The outputs' types, shapes and sizes.
  Literals blanks_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<void*> inputs_, outputs_;
};

inline std::string steps_of(const program::Executable& executable) {
  std::string text;
  int index = 0;
  for (const program::Step& step : executable.program().steps) {
    text += fmt::format("\n  {}: {}: {}", index, summary(step), executable.describe(index));
    ++index;
  }
  return text;
}

}  // namespace stoker::testing
