#pragma once

#include <fmt/core.h>

#include <set>

#include "cuda/codegen/kernel.h"
#include "cuda/codegen/site.h"

namespace stoker::cuda {

/// The name of a type in device code, and of the one in which its values are computed.
std::string_view storage_name(DataType type);
std::string_view value_name(DataType type);

/// Assembles a kernel: a `Params` struct that holds its arguments and constants, some functors, and
/// an entry point that calls a template from kernels/.
///
/// Calls that add an argument return the device code that reads it from `p`. Given a name, they
/// make it `p.name`.
class KernelWriter {
 public:
  /// Whether fixed sizes become literals. If not, layers that differ only in size share a kernel.
  enum class Sizes : uint8_t { baked, passed };

  KernelWriter(const Site& site, Sizes sizes) : site_(site), sizes_(sizes) {}
  const Site& site() const { return site_; }
  /// For the sizes that are added from now on.
  void set_sizes(Sizes sizes) { sizes_ = sizes; }

  template <class T>
  void constant(std::string_view name, const T& value) {
    member(fmt::format("static constexpr auto {} = {};", name, value));
  }
  void alias(std::string_view name, std::string_view type) {
    member(fmt::format("using {} = {};", name, type));
  }
  void member(const std::string& text) { members_ += "  " + text + "\n"; }
  /// Code that follows `Params`. A repeat is dropped.
  void declare(const std::string& text);

  std::string integer(const Dim& value, std::string name = "");
  std::string divisor(const Dim& value, std::string name = "");
  std::string address(program::BufferId buffer, const Dim& offset, std::string name = "");
  std::string tensor_map(TensorMap map, std::string name = "");
  /// Has the weights packed and uploaded.
  Address upload(Weights weights);
  void weights(Weights weights, const std::string& name);

  /// From now on, the constants that functors load by column are read from shared memory, where
  /// they lie from `offset` on. The kernel has them copied through `p.stage_weights(copy)`.
  void stage_weights(int64_t offset) { staged_end_ = offset; }
  /// Where such a constant will be, if they are staged.
  std::optional<std::string> staged(const program::Access& access, int64_t bytes);

  /// `call` runs a function of `header`, such as "pointwise<Out>(p)".
  Kernel finish(std::string_view header, std::string_view call, const Kernel::Grid& grid);

 private:
  const Site& site_;
  Sizes sizes_;
  Kernel kernel_;
  std::string maps_, addresses_, integers_, divisors_, members_, declarations_;
  std::set<std::string> declared_;
  std::optional<int64_t> staged_end_;
  std::string staging_;
  int names_ = 0;
};

}  // namespace stoker::cuda
