#pragma once

#include "cuda/codegen/writer.h"

namespace stoker::cuda {

/// An expression as a device struct, through which a kernel reads an operand or finishes results:
///
///     Fetched fetch(p, at)               issues the loads, so that a kernel can do so early
///     Fetched fetch<Loads>(p, at, fetched)    adds some of them to those that were issued
///     Values apply(p, at, fetched, given, moments)    computes, stores, and returns the result
///
/// `at` has a linear index for each run of axes. The last is the column, from which `width`
/// adjacent elements are handled at once. `given` is the anchor's result, and a load of an internal
/// buffer reads `moments`. Stores to internal buffers are left out. With a further
/// argument that is false, `apply` stores and reports nothing.
struct Functor {
  program::Expression expression;
  /// The number of axes in each run.
  std::vector<int> runs;
  /// It may exceed what is left of a row only if the last run has one axis. Those lanes are zero.
  int width = 1;
  /// What `apply` returns: by default the first store's term, or else the last term.
  std::optional<program::TermId> result;
  /// Whether the elements are two of every eight columns instead of adjacent ones.
  bool is_paired = false;
  /// The type to which the kernel rounds what `apply` returns, so that an overflow can be reported.
  DataType rounded_to = DataType::float32;
  /// Whether the anchor has two columns for each of these. Then `given` is twice as wide, and a
  /// load of an internal buffer that varies along the row reads it from that load's offset on.
  bool is_gated = false;
};

void write_functor(KernelWriter& writer, std::string_view name, Functor functor);

/// The bytes of shared memory that a functor takes if the writer stages weights.
int64_t staged_bytes(const Site& site, const program::Expression& expression);

/// The widest vector of at most `limit` elements that divides `extent`.
int dividing_width(const Dim& extent, int limit);

/// How many elements of an expression's narrowest tensor fill 16 bytes, up to 8.
int natural_width(const Site& site, const program::Expression& expression);

}  // namespace stoker::cuda
