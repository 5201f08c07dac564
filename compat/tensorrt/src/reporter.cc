#include "compat/tensorrt/src/reporter.h"

#include <mutex>
#include <utility>

#include "stoker/log.h"

namespace stoker::tensorrt {
namespace {

thread_local const Reporter* current = nullptr;

void forward(stoker::Severity severity, std::string_view message) {
  using enum stoker::Severity;
  if (current != nullptr) {
    current->log(severity == warning ? Severity::kWARNING
                 : severity == info  ? Severity::kINFO
                                     : Severity::kVERBOSE,
                 std::string(message));
  } else if (severity != verbose) {
    fmt::print(stderr, "stoker: {}\n", message);
  }
}

/// The program's callbacks may throw, and then there is nobody left to tell.
template <class Callback>
void call_program(Callback callback) noexcept {
  try {
    callback();
  } catch (...) {
    return;
  }
}

}  // namespace

Reporter::Reporter(nvinfer1::ILogger& logger, int32_t version)
    : logger_(&logger), version_(version) {
  static std::once_flag once;
  std::call_once(once, set_log_sink, forward);
}

Reporter::Reporter(const Reporter& other) : logger_(other.logger_), version_(other.version_) {
  set_recorder(other.recorder_);
}

void Reporter::log(Severity severity, const std::string& message) const noexcept {
  call_program([&] { logger_->log(severity, message.c_str()); });
}

void Reporter::decline(const nvinfer1::IGpuAllocator* allocator) const noexcept {
  if (allocator == nullptr) return;
  log(Severity::kWARNING, "The IGpuAllocator is not used: Stoker allocates from the driver.");
}

void Reporter::set_recorder(nvinfer1::IErrorRecorder* recorder) noexcept {
  nvinfer1::IErrorRecorder* const old = recorder_.exchange(recorder);
  call_program([&] {
    if (recorder != nullptr) recorder->incRefCount();
    if (old != nullptr) old->decRefCount();
  });
}

const Reporter* Reporter::make_current(const Reporter* reporter) noexcept {
  return std::exchange(current, reporter);
}

void Reporter::report_exception(const char* call) const noexcept {
  call_program([&] {
    auto code = nvinfer1::ErrorCode::kUNSPECIFIED_ERROR;
    std::string reason = "A callback threw an exception.";
    try {
      throw;
    } catch (const std::bad_alloc&) {
      code = nvinfer1::ErrorCode::kFAILED_ALLOCATION;
      reason = "There is not enough memory.";
    } catch (const std::exception& error) {
      reason = error.what();
    } catch (...) {
      code = nvinfer1::ErrorCode::kINTERNAL_ERROR;
    }
    const std::string message = fmt::format("{}: {}", call, reason);
    if (nvinfer1::IErrorRecorder* const recorder = recorder_) {
      recorder->reportError(code, message.c_str());
    } else {
      log(Severity::kERROR, message);
    }
  });
}

}  // namespace stoker::tensorrt
