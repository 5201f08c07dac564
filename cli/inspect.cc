// `stoker inspect`

#include <fmt/format.h>

#include "cli/common/text.h"
#include "cli/subject.h"
#include "cli/tables.h"

namespace stoker::cli {
namespace {

void print_ports(std::string_view role, std::span<const TensorInfo> ports) {
  for (const TensorInfo& port : ports) {
    fmt::print("{}\n", printable(fmt::format("{:<7} {}: {} [{}]", role, port.name,
                                             name_of(port.type), fmt::join(port.axes, ", "))));
  }
}

void print_profiles(std::span<const Profile> profiles) {
  for (size_t i = 0; i < profiles.size(); ++i) {
    for (const auto& [name, range] : profiles[i]) {
      fmt::print("profile {}: {}={}/{}/{}\n", i, printable(name), to_string(range.min),
                 to_string(range.opt), to_string(range.max));
    }
  }
}

}  // namespace

int inspect(const Options& options) {
  const Subject subject(options);
  print_ports("input", subject.model().inputs());
  print_ports("output", subject.model().outputs());
  if (options.graph) {
    fmt::print("\n{}", printable(subject.model().text()));
    return 0;
  }

  const Engine engine = subject.engine();
  const std::vector<Shape> shapes = subject.shapes(engine, {});
  print_profiles(engine.profiles());
  fmt::print("\n{}, at {}\n", engine_line(engine), shapes_line(engine, shapes));
  print_steps(engine.steps(shapes), /*timed=*/false);
  if (options.target.empty() || gpu_count() > 0) {
    Context context = engine.context();
    context.prepare(shapes);
    fmt::print("\nscratch memory for each context: {:.3f} MB\n", context.scratch_bytes() / 1e6);
  }
  return 0;
}

}  // namespace stoker::cli
