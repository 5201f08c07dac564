#pragma once

#include "support/network.h"

namespace stoker::testing {

using Outputs = std::vector<Value>;

/// A graph that every back end must evaluate as the reference does.
struct Case {
  std::string name;
  std::function<Outputs(Network&)> build;
  /// One executable, tuned for the first of these, is bound and run at each.
  std::vector<ir::Sizes> sizes = {{}};
  /// If not empty, a run must instead report an error that has this text.
  std::string error;
};

using Cases = std::vector<Case>;

Cases elementwise_cases();
Cases movement_cases();
Cases reduction_cases();
Cases row_cases();
Cases product_cases();
Cases convolution_cases();
Cases integer_cases();
Cases attention_cases();
Cases scale_cases();

}  // namespace stoker::testing
