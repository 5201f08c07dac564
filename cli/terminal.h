#pragma once

#include "stoker/engine.h"

// Standard error: notes, and under them a progress bar.

namespace stoker::cli {

void print_note(std::string_view message);
void log_to_terminal(bool verbose);

/// Draws a build's progress once that has taken a moment, and only on a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  Progress callback() const;
};

}  // namespace stoker::cli
