#pragma once

#include <gmock/gmock.h>

#include "engine/support/models.h"

// What tests that run on each device share.

#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text)))

#define ON_EACH_DEVICE(Suite, ...)                                  \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })

namespace stoker::testing {

/// Its parameter is "cpu" or "cuda".
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  static bool on_gpu() { return GetParam() == "cuda"; }
};

/// Calls a function of the CUDA driver in device 0's primary context, and returns its status.
void* driver_function(const char* name);
template <class... Args>
int driver(const char* name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(driver_function(name))(args...);
}

/// A stream of the caller's, or null on the CPU.
class UserStream {
 public:
  explicit UserStream(bool on_gpu);
  UserStream(const UserStream&) = delete;
  ~UserStream();

  template <class Handle>
  operator Handle*() const {  // NOLINT(google-explicit-constructor)
    return static_cast<Handle*>(handle_);
  }
  void synchronize() const;
  /// Captures what `work` queues, and returns a function that replays it and waits.
  std::function<void()> capture(const std::function<void()>& work) const;

 private:
  void* handle_ = nullptr;
};

/// The caller's own memory on the device, or on the host for the CPU.
class UserBuffer {
 public:
  UserBuffer(bool on_gpu, DataType type, const Shape& shape);
  UserBuffer(bool on_gpu, const Tensor& content);

  void* data() const { return tensor_.data(); }
  Tensor& tensor() { return tensor_; }
  void write(const Tensor& content);
  Tensor read() const;

 private:
  bool on_gpu_;
  Tensor tensor_;
};

/// Makes an illegal access, after which CUDA refuses this process all work.
void break_the_gpu();

/// STOKER_SOAK_SECONDS, or 0.
double soak_seconds();

/// Calls `round` with each of `threads` numbers at once, on new threads: a few times, or for
/// `soak_seconds()` on 16 threads. Expects that memory doesn't grow.
void soak(bool on_gpu, const std::function<void(int thread)>& round);
int soak_threads();
void in_threads(int count, const std::function<void(int thread)>& work);

/// The bytes that malloc has handed out.
int64_t heap_bytes();

template <class T = float>
std::vector<T> values(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}
Tensor first_rows(Tensor tensor, int64_t rows);
::testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected);
/// Compares |actual - expected| / |expected| with `limit`. On the fake driver, only shapes count.
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                    double limit = 1e-4);

/// The first output by the reference, for a model with one input.
Tensor reference(const Model& model, const Tensor& input);
/// The same, one row of axis 0 at a time.
Tensor reference_by_row(const Model& model, const Tensor& input);

/// Runs `work` in a forked child, and returns whether that ended by itself with `work` true.
bool holds_in_forked_child(const std::function<bool()>& work);

}  // namespace stoker::testing
