// `stoker bench --report`: one page that needs no script and no other file.

#include <fmt/format.h>

#include "cli/common/text.h"
#include "cli/results.h"
#include "cli/tables.h"

namespace stoker::cli {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>Stoker report</title>
<style>
:root { color-scheme: light dark; --hot: #e8743b; --floor: #3b6ea5; --faint: #8888 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
p, td { overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { padding: 3px 8px; border-bottom: 1px solid var(--faint); text-align: left; vertical-align: top }
.n { text-align: right; font-variant-numeric: tabular-nums; width: 5em }
small { opacity: .7 } tr:target { outline: 2px solid var(--hot) }
.time, .floor { height: 8px } .time { background: var(--hot) } .floor { background: var(--floor) }
svg { width: 100%; height: 240px; border: 1px solid var(--faint) }
rect { fill: var(--floor); stroke: Canvas; vector-effect: non-scaling-stroke } rect:hover { fill: var(--hot) }
</style>
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

std::string step_row(size_t number, const StepInfo& step, double longest) {
  const auto width = [&](double seconds) { return longest > 0 ? 100 * seconds / longest : 0; };
  return fmt::format(
      "<tr id=step{number}><td class=n>{number}<td><details><summary>{summary} "
      "<small>{kernel}</small></summary>{nodes}</details>"
      "<td class=n>{time:.1f}<td class=n>{floor:.1f}"
      "<td><div class=time style='width:{time_width:.1f}%'></div>"
      "<div class=floor style='width:{floor_width:.1f}%'></div>\n",
      fmt::arg("number", number), fmt::arg("summary", escaped(step.summary)),
      fmt::arg("kernel", escaped(step.kernel)),
      fmt::arg("nodes", escaped(fmt::format("{}", fmt::join(step.nodes, ", ")))),
      fmt::arg("time", step.seconds * 1e6), fmt::arg("floor", step.floor_seconds * 1e6),
      fmt::arg("time_width", width(step.seconds)),
      fmt::arg("floor_width", width(step.floor_seconds)));
}

std::string steps_section(std::span<const StepInfo> steps) {
  double longest = 0, total = 0, floor = 0;
  for (const StepInfo& step : steps) {
    longest = std::max({longest, step.seconds, step.floor_seconds});
    total += step.seconds;
    floor += step.floor_seconds;
  }
  const std::string floors =
      floor == 0
          ? "No floors are known for this device."
          : fmt::format("The device's arithmetic and memory allow {:.1f} µs at best.", floor * 1e6);
  std::string html = fmt::format(
      "<h2>Steps</h2><p>Timed one by one, the {} steps take {:.1f} µs. {} "
      "Open a step for the model's nodes in it.</p>"
      "<table><tr><th class=n>Step<th>Work<th class=n>µs<th class=n>Floor"
      "<th style='width:25%'>Time and floor\n",
      steps.size(), total * 1e6, floors);
  for (size_t i = 0; i < steps.size(); ++i) html += step_row(i, steps[i], longest);
  return html + "</table>\n";
}

std::string memory_section(std::span<const StepInfo> steps) {
  size_t top = 0;
  for (const StepInfo& step : steps) {
    for (const ScratchUse& use : step.scratch) top = std::max(top, use.offset + use.bytes);
  }
  if (top == 0) return "<h2>Memory</h2><p>No tensor passes between steps.\n";
  std::string html = fmt::format(
      "<h2>Memory</h2><p>Each box is a tensor, from the step that writes it to the last that reads "
      "it. Steps run from left to right, and the height is the arena's {:.3f} MB.</p>"
      "<svg viewBox='0 0 {} 100' preserveAspectRatio=none>\n",
      top / 1e6, steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const ScratchUse& use : steps[i].scratch) {
      html += fmt::format(
          "<a href='#step{step}'><rect x='{step}' y='{y:.2f}' width='{steps}' "
          "height='{height:.2f}'>"
          "<title>{bytes} bytes from step {step}: {summary}</title></rect></a>\n",
          fmt::arg("step", i), fmt::arg("y", 100.0 * (top - use.offset - use.bytes) / top),
          fmt::arg("steps", use.last_step + 1 - i), fmt::arg("height", 100.0 * use.bytes / top),
          fmt::arg("bytes", use.bytes), fmt::arg("summary", escaped(steps[i].summary)));
    }
  }
  return html + "</svg>\n";
}

}  // namespace

std::string to_html(const Engine& engine, const BenchResult& result) {
  const std::string summary =
      fmt::format("<h1>{:.1f} µs a run</h1><p>The median of {} runs on {}, at {}.\n",
                  result.seconds().median() * 1e6, result.measurement.samples.size(),
                  escaped(engine_line(engine)), escaped(shapes_line(engine, result.shapes)));
  return std::string(kHead) + summary + memory_section(result.steps) + steps_section(result.steps);
}

}  // namespace stoker::cli
