#pragma once

#include "stoker/engine.h"

namespace stoker::engine {

/// All that decides what an engine computes, on any device: the lasting part of an engine file.
struct Recipe {
  Model model;
  Precision precision = Precision::fp32;
  std::vector<Profile> profiles;
  int64_t max_batch = 1;
  std::map<std::string, std::string> metadata;
  Scales scales;
};

}  // namespace stoker::engine
