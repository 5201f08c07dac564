#pragma once

#include <functional>

#include "base/error.h"
#include "import/onnx/scope.h"

// Branches and loops as control nodes.

namespace stoker::import::onnx {

/// Lowers one side of a branch, which may take more than one call.
using Branch = std::function<Variables(bool taken)>;

/// The two sides of a branch give tensors with different numbers of axes, so that what follows has
/// to be lowered for each of them.
class RanksDiffer : public Error {
 public:
  RanksDiffer(Dim condition, Branch branch)
      : Error("its branches give tensors with different numbers of axes"),
        condition(std::move(condition)),
        branch(std::move(branch)) {}

  Dim condition;
  Branch branch;
};

/// The results of the side that `condition`, 0 or 1, picks. If only one side can be lowered, taking
/// the other is an error when the network runs.
Variables choose(ir::Builder& builder, const Dim& condition, const Branch& branch);

struct Trip {
  Variables state;
  /// What is collected from every trip, along a new leading axis.
  Values outputs;
  /// A boolean scalar that tells whether another trip follows. Null means that it does.
  Value proceeds;
};

/// Lowers a trip, given its int64 number and the state before it. It may be called any number of
/// times.
using Body = std::function<Trip(Value index, const Variables& state)>;

/// The state after at most `limit` trips, then the collected outputs. A short loop of a fixed
/// length is unrolled.
Variables loop(ir::Builder& builder, const Dim& limit, const Variables& state, const Body& body);

}  // namespace stoker::import::onnx
