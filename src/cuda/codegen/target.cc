#include "cuda/codegen/target.h"

#include <charconv>

#include "base/error.h"

namespace stoker::cuda {

Target Target::named(const std::string& name) {
  Target target;
  if (name.starts_with("sm_")) std::from_chars(&name[3], &name[name.size()], target.architecture);
  target.has_wgmma = name == "sm_90a";
  if (target.architecture < 60 || target.name() != name) {
    fail("'{}' is not a GPU target. Name one from sm_60 on, such as sm_80 or sm_90a.", name);
  }
  const auto set = [&](int multiprocessors, int shared_kib) {
    target.multiprocessors = multiprocessors;
    target.shared_bytes = shared_kib * 1024;
  };
  switch (target.architecture) {
    case 75: set(40, 64); break;
    case 80: set(108, 163); break;
    case 90: set(132, 227); break;
    case 100: set(148, 227); break;
    default: target.architecture < 75 ? set(28, 48) : set(84, 99);
  }
  return target;
}

std::string Target::name() const {
  return fmt::format("sm_{}{}", architecture, has_wgmma ? "a" : "");
}

}  // namespace stoker::cuda
