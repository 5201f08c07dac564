#pragma once

// The logger of TensorRT's samples. It needs no logger.cpp.

#include <atomic>
#include <cstdio>
#include <iostream>
#include <string>

#include "NvInferRuntimeCommon.h"

namespace sample {

using Severity = nvinfer1::ILogger::Severity;

/// Prints warnings and errors to standard error, and the rest to standard output.
class Logger : public nvinfer1::ILogger {
 public:
  explicit Logger(Severity reportable = Severity::kWARNING) : reportable_(reportable) {}

  void log(Severity severity, char const* message) noexcept override {
    if (severity > reportable_) return;
    std::fprintf(severity <= Severity::kWARNING ? stderr : stdout, "[%c] [TRT] %s\n",
                 "FEWIV"[static_cast<int>(severity)], message);
  }

  nvinfer1::ILogger& getTRTLogger() noexcept { return *this; }
  Severity getReportableSeverity() const noexcept { return reportable_; }
  void setReportableSeverity(Severity severity) noexcept { reportable_ = severity; }

 private:
  std::atomic<Severity> reportable_;
};

namespace detail {

/// One for the whole program, which C++14 can't declare as a variable in a header.
inline Logger& theLogger() {
  static auto* const logger = new Logger(Severity::kINFO);  // Engines may log as the program ends.
  return *logger;
}

}  // namespace detail

#define STOKER_SAMPLE_GLOBAL __attribute__((unused)) static
STOKER_SAMPLE_GLOBAL Logger& gLogger = detail::theLogger();
STOKER_SAMPLE_GLOBAL std::ostream& gLogInfo = std::cout;
STOKER_SAMPLE_GLOBAL std::ostream& gLogVerbose = std::cout;
STOKER_SAMPLE_GLOBAL std::ostream& gLogWarning = std::cerr;
STOKER_SAMPLE_GLOBAL std::ostream& gLogError = std::cerr;
STOKER_SAMPLE_GLOBAL std::ostream& gLogFatal = std::cerr;
#undef STOKER_SAMPLE_GLOBAL

inline void setReportableSeverity(Severity severity) {
  detail::theLogger().setReportableSeverity(severity);
}

}  // namespace sample

// Before version 7.1 these were global.
using sample::gLogError;
using sample::gLogFatal;
using sample::gLogger;
using sample::gLogInfo;
using sample::gLogVerbose;
using sample::gLogWarning;
using sample::setReportableSeverity;
