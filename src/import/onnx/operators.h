#pragma once

#include <span>

#include "import/onnx/node.h"

namespace stoker::import::onnx {

inline constexpr int64_t kLatestOpset = 29;

/// Whether a lowering gets its 16-bit float inputs as float32, so that it rounds only once. Its
/// float32 results then return to the type of the first such input.
enum class Halves : uint8_t { kept, widened };
inline constexpr Halves kWiden = Halves::widened;

/// How to lower one ONNX operator. To add one, add a row to its family's table.
class Operator {
 public:
  /// The name of one outside the default domain is "domain.Name". A single result of the first
  /// input's storage type has its narrow format too.
  constexpr Operator(std::string_view name, Value (*single)(const Node&),
                     Halves halves = Halves::kept)
      : name_(name), single_(single), halves_(halves) {}
  constexpr Operator(std::string_view name, Variables (*general)(const Node&),
                     Halves halves = Halves::kept)
      : name_(name), general_(general), halves_(halves) {}

  std::string_view name() const { return name_; }
  Variables lower(const Scope& scope, const NodeProto& proto) const;

 private:
  std::string_view name_;
  Value (*single_)(const Node&) = nullptr;
  Variables (*general_)(const Node&) = nullptr;
  Halves halves_;
};

/// The operators of one file in operators/.
struct Family {
  std::string_view title;
  std::span<const Operator> operators;
};

std::span<const Family* const> families();

/// Null if it is unknown.
const Operator* find_operator(const NodeProto& node);

/// Throws, listing every node whose operator is unknown, or if an opset is.
void check_supported(const ModelProto& model);

extern const Family kActivations, kArithmetic, kAttention, kControlFlow, kConvolutions, kDetection,
    kGathering, kGenerators, kNgrams, kNormalization, kOrdering, kPacking, kProducts, kRecurrent,
    kReductions, kResizing, kSampling, kScattering, kSequences, kShapes, kSignal, kSlicing, kTypes;

}  // namespace stoker::import::onnx
