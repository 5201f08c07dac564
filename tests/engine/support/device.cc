#include "engine/support/device.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/wait.h>

#include <chrono>
#include <cmath>
#include <cstring>
#include <future>

namespace stoker::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

/// Other processes change it too, so only a soak, which has the GPU to itself, looks at it.
int64_t device_bytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_EQ(driver("cuMemGetInfo_v2", &free, &total), 0);
  return static_cast<int64_t>(total - free);
}

/// Whether tests/fake_driver stands in for the driver. Its kernels compute nothing.
bool has_fake_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr && dlsym(library, "stoker_fake_driver") != nullptr;
}

}  // namespace

void DeviceTest::SetUp() {
  if (on_gpu() && gpu_count() == 0) GTEST_SKIP() << "There is no GPU.";
}

void* driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  static void* const context = [] {
    void* primary = nullptr;
    reinterpret_cast<int (*)(unsigned)>(dlsym(library, "cuInit"))(0);
    reinterpret_cast<int (*)(void**, int)>(dlsym(library, "cuDevicePrimaryCtxRetain"))(&primary, 0);
    return primary;
  }();
  reinterpret_cast<int (*)(void*)>(dlsym(library, "cuCtxSetCurrent"))(context);
  return dlsym(library, name);
}

UserStream::UserStream(bool on_gpu) {
  if (!on_gpu) return;
  EXPECT_EQ(driver("cuStreamCreate", &handle_, 0U), 0);
}

UserStream::~UserStream() {
  if (handle_ != nullptr) driver("cuStreamDestroy_v2", handle_);
}

void UserStream::synchronize() const {
  if (handle_ == nullptr) return;
  EXPECT_EQ(driver("cuStreamSynchronize", handle_), 0);
}

std::function<void()> UserStream::capture(const std::function<void()>& work) const {
  constexpr int kStrictestMode = 0;
  void* graph = nullptr;
  void* executable = nullptr;
  EXPECT_EQ(driver("cuStreamBeginCapture_v2", handle_, kStrictestMode), 0);
  work();
  EXPECT_EQ(driver("cuStreamEndCapture", handle_, &graph), 0);
  EXPECT_EQ(driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL), 0);
  driver("cuGraphDestroy", graph);
  const std::shared_ptr<void> owner(executable, [](void* e) { driver("cuGraphExecDestroy", e); });
  return [this, owner] {
    EXPECT_EQ(driver("cuGraphLaunch", owner.get(), handle_), 0);
    synchronize();
  };
}

UserBuffer::UserBuffer(bool on_gpu, DataType type, const Shape& shape)
    : on_gpu_(on_gpu), tensor_(type, shape) {
  if (!on_gpu) return;
  void* address = nullptr;
  EXPECT_EQ(driver("cuMemAlloc_v2", &address, tensor_.bytes()), 0);
  const std::shared_ptr<void> owner(address, [](void* a) { driver("cuMemFree_v2", a); });
  tensor_ = Tensor(type, shape, address, tensor_.bytes(), owner);
}

UserBuffer::UserBuffer(bool on_gpu, const Tensor& content)
    : UserBuffer(on_gpu, content.type(), content.shape()) {
  write(content);
}

void UserBuffer::write(const Tensor& content) {
  if (on_gpu_) {
    EXPECT_EQ(driver("cuMemcpyHtoD_v2", data(), content.data(), content.bytes()), 0);
  } else {
    std::memcpy(data(), content.data(), content.bytes());
  }
}

Tensor UserBuffer::read() const {
  if (!on_gpu_) return tensor_.cast(tensor_.type());
  Tensor content(tensor_.type(), tensor_.shape());
  EXPECT_EQ(driver("cuMemcpyDtoH_v2", content.data(), data(), content.bytes()), 0);
  return content;
}

void break_the_gpu() {
  const char* const ptx = R"(.version 7.0
    .target sm_75
    .address_size 64
    .entry stray() { .reg .b64 a; mov.b64 a, 16; st.global.u64 [a], a; ret; })";
  void* module = nullptr;
  void* kernel = nullptr;
  ASSERT_EQ(driver("cuModuleLoadData", &module, ptx), 0);
  ASSERT_EQ(driver("cuModuleGetFunction", &kernel, module, "stray"), 0);
  driver("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  ASSERT_NE(driver("cuCtxSynchronize"), 0);
}

double soak_seconds() {
  const char* const text = std::getenv("STOKER_SOAK_SECONDS");
  return text == nullptr ? 0 : std::strtod(text, nullptr);
}

int soak_threads() { return soak_seconds() > 0 ? 16 : 4; }

void in_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> threads;
  for (int i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, work, i));
  for (std::future<void>& thread : threads) thread.get();
}

void soak(bool on_gpu, const std::function<void(int)>& round) {
  const auto repeat = [&](double seconds) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    int rounds = 0;
    for (; rounds < 4 || std::chrono::steady_clock::now() < end; ++rounds) {
      if (::testing::Test::HasFailure()) break;
      in_threads(soak_threads(), round);
    }
    return rounds;
  };
  const bool watches_device = on_gpu && soak_seconds() > 0;
  repeat(soak_seconds() / 10);
  const int64_t heap = heap_bytes();
  const int64_t device = watches_device ? device_bytes() : 0;
  const int rounds = repeat(soak_seconds());
  const int64_t heap_growth = heap_bytes() - heap;
  const int64_t device_growth = watches_device ? device_bytes() - device : 0;
  EXPECT_LT(heap_growth, 4 << 20);
  EXPECT_LT(device_growth, 16 << 20);
  if (soak_seconds() == 0) return;
  std::printf("%d rounds; the heap grew by %ld bytes and the device's memory by %ld\n", rounds,
              heap_growth, device_growth);
}

int64_t heap_bytes() {
  // A sanitizer has an allocator of its own.
  if (void* const count = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"))
    return static_cast<int64_t>(reinterpret_cast<size_t (*)()>(count)());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

Tensor first_rows(Tensor tensor, int64_t rows) {
  Shape shape = tensor.shape();
  shape[0] = rows;
  tensor.resize(shape);
  return tensor;
}

AssertionResult same_bits(const Tensor& actual, const Tensor& expected) {
  if (AssertionResult result = is_close(actual, expected, 0); !result) return result;
  if (std::memcmp(actual.data(), expected.data(), actual.bytes()) == 0) return AssertionSuccess();
  return AssertionFailure() << "the values are equal, but not their bits";
}

AssertionResult is_close(const Tensor& actual, const Tensor& expected, double limit) {
  if (actual.shape() != expected.shape() || actual.type() != expected.type()) {
    return AssertionFailure() << name_of(actual.type()) << ' ' << to_string(actual.shape())
                              << " should be " << name_of(expected.type()) << ' '
                              << to_string(expected.shape());
  }
  static const bool computes_nothing = has_fake_driver();
  if (computes_nothing) return AssertionSuccess();
  const auto out = values<double>(actual.cast(DataType::float64));
  const auto ref = values<double>(expected.cast(DataType::float64));
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < ref.size(); ++i) {
    difference += (out[i] - ref[i]) * (out[i] - ref[i]);
    norm += ref[i] * ref[i];
  }
  if (difference <= limit * limit * norm) return AssertionSuccess();
  return AssertionFailure() << "the relative error is " << std::sqrt(difference / norm);
}

Tensor reference(const Model& model, const Tensor& input) {
  return model.evaluate({{model.inputs()[0].name, input}})[0];
}

Tensor reference_by_row(const Model& model, const Tensor& input) {
  const size_t row_bytes = input.bytes() / input.shape()[0];
  std::vector<float> all;
  for (size_t at = 0; at < input.bytes(); at += row_bytes) {
    const Tensor row(input.type(), model.inputs()[0].shape, static_cast<char*>(input.data()) + at,
                     row_bytes);
    std::ranges::copy(values(reference(model, row)), std::back_inserter(all));
  }
  Shape shape = model.outputs()[0].shape;
  shape[0] = input.shape()[0];
  return Tensor::of(shape, all);
}

bool holds_in_forked_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    try {
      _exit(work() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(1);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace stoker::testing
