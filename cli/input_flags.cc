#include "cli/input_flags.h"

#include <fmt/format.h>

#include "cli/common/errors.h"
#include "cli/common/text.h"

namespace stoker::cli {
namespace {

ShapeRange parse_range(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, "/");
  if (parts.size() == 1) return ShapeRange::exactly(parse_shape(text));
  if (parts.size() != 3) fail<UsageError>("'{}' must be one shape, or MIN/OPT/MAX.", text);
  return {parse_shape(parts[0]), parse_shape(parts[1]), parse_shape(parts[2])};
}

}  // namespace

Assignment parse_assignment(const Model& model, const std::string& flag) {
  std::optional<Assignment> found;
  std::vector<std::string_view> names;
  for (const TensorInfo& input : model.inputs()) {
    if (flag.starts_with(input.name + '=')) {
      std::string value = flag.substr(input.name.size() + 1);
      if (!found || value.size() < found->value.size()) found = {names.size(), std::move(value)};
    }
    names.push_back(input.name);
  }
  if (found) return *found;
  const std::string listed = fmt::format("'{}'", fmt::join(names, "', '"));
  if (const size_t equals = flag.find('='); equals != std::string::npos) {
    fail("The model has no input '{}'. It has: {}.", flag.substr(0, equals), listed);
  }
  if (names.size() == 1) return {0, flag};
  fail<UsageError>("Write NAME={} to say which input that is for: {}.", flag, listed);
}

std::vector<Profile> parse_profiles(const Model& model, std::span<const std::string> flags) {
  std::vector<Profile> profiles;
  std::vector<size_t> seen(model.inputs().size());
  for (const std::string& flag : flags) {
    const auto [input, value] = parse_assignment(model, flag);
    if (seen[input] == profiles.size()) profiles.emplace_back();
    profiles[seen[input]++][model.inputs()[input].name] = parse_range(value);
  }
  return profiles;
}

}  // namespace stoker::cli
