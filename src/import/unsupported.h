#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::import {

/// Collects all that a model uses and Stoker lacks, so that one error lists it.
class Unsupported {
 public:
  void add(const std::string& type, std::string_view user) { users_[type].emplace_back(user); }
  /// Throws if anything was added. `noun` is the format's word for a user, such as "node".
  void refuse(std::string_view noun) const;

 private:
  std::map<std::string, std::vector<std::string>> users_;
};

}  // namespace stoker::import
