#pragma once

#include <fmt/core.h>

#include <atomic>
#include <string>

#include "NvInferRuntimeCommon.h"
#include "stoker/error.h"

namespace stoker::tensorrt {

using Severity = nvinfer1::ILogger::Severity;

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Where an object's messages go, and the wall that keeps exceptions from its callers. What an
/// object makes starts with a copy.
class TENSORRTAPI Reporter {
 public:
  Reporter(nvinfer1::ILogger& logger, int32_t version);
  Reporter(const Reporter& other);
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter() { set_recorder(nullptr); }

  /// Returns what `body` does or, if that throws, reports why `call` failed and returns `failure`.
  /// Meanwhile Stoker's own messages from this thread go to the logger.
  template <class Result, class Body>
  Result guard(const char* call, Result failure, Body body) const noexcept {
    const Reporter* const outer = make_current(this);
    try {
      failure = body();
    } catch (...) {
      report_exception(call);
    }
    make_current(outer);
    return failure;
  }
  /// For a body that returns nothing: whether it succeeded.
  template <class Body>
  bool guard(const char* call, Body body) const noexcept {
    return guard(call, false, [&] {
      body();
      return true;
    });
  }

  void log(Severity severity, const std::string& message) const noexcept;
  /// What setGpuAllocator does.
  void decline(const nvinfer1::IGpuAllocator* allocator) const noexcept;

  nvinfer1::ILogger* logger() const { return logger_; }
  nvinfer1::IErrorRecorder* recorder() const { return recorder_; }
  void set_recorder(nvinfer1::IErrorRecorder* recorder) noexcept;
  /// Whether the program was compiled for a version that has no int64.
  bool predates_version_10() const { return version_ < 100000; }

 private:
  static const Reporter* make_current(const Reporter* reporter) noexcept;
  void report_exception(const char* call) const noexcept;

  nvinfer1::ILogger* logger_;
  std::atomic<nvinfer1::IErrorRecorder*> recorder_ = nullptr;
  int32_t version_;
};

/// Gives an interface its `reporter_` and the calls that reach it.
template <class Interface>
class Reporting : public Interface {
 public:
  explicit Reporting(const Reporter& reporter) : reporter_(reporter) {}
  void setErrorRecorder(nvinfer1::IErrorRecorder* recorder) noexcept override {
    reporter_.set_recorder(recorder);
  }
  nvinfer1::IErrorRecorder* getErrorRecorder() const noexcept override {
    return reporter_.recorder();
  }

 protected:
  Reporter reporter_;
};

}  // namespace stoker::tensorrt
