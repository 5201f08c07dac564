// The thread tests lean on the fake driver to notice faults, so each kind is committed here.

#include <gtest/gtest.h>

#include <thread>

#include "cuda/runtime/driver.h"

namespace {

class FakeDriver : public ::testing::Test {
 protected:
  FakeDriver() {
    CUcontext context = nullptr;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemAlloc(&memory_, 4);
    cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING);
    cuModuleLoadData(&module_, "");
    cuModuleGetFunction(&function_, module_, "step");
    cuMemsetD32Async(memory_, 7, 1, stream_);
  }
  ~FakeDriver() override {
    cuStreamSynchronize(stream_);
    cuStreamSynchronize(nullptr);
    cuModuleUnload(module_);
    cuStreamDestroy(stream_);
    cuMemFree(memory_);
  }

  void launch(CUstream stream) {
    std::vector<CUtensorMap> line = {{{memory_}}};
    void* parameter = line.data();
    const CUlaunchConfig config{.hStream = stream};
    cuLaunchKernelEx(&config, function_, &parameter, nullptr);
  }

  CUdeviceptr memory_ = 0;
  CUstream stream_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

TEST_F(FakeDriver, FindsLeaks) { EXPECT_DEATH(std::exit(0), "leaked allocation"); }

TEST_F(FakeDriver, FindsUseAfterRelease) {
  cuStreamSynchronize(stream_);
  EXPECT_DEATH((cuStreamDestroy(stream_), launch(stream_)), "destroyed or unknown stream");
  EXPECT_DEATH((cuModuleUnload(module_), launch(stream_)), "destroyed or unknown module");
  EXPECT_DEATH((cuMemFree(memory_), launch(stream_)), "freed memory");
}

TEST_F(FakeDriver, FindsReleaseInFlight) {
  launch(stream_);
  EXPECT_DEATH(cuMemFree(memory_), "busy allocation");
  EXPECT_DEATH(cuModuleUnload(module_), "busy module");
}

TEST_F(FakeDriver, FindsRacesUntilAnEventOrdersTheStreams) {
  unsigned word = 0;
  EXPECT_DEATH(launch(nullptr), "kernel races");
  EXPECT_DEATH(cuMemcpyDtoH(&word, memory_, 4), "copy races");
  CUevent event = nullptr;
  cuEventCreate(&event, 0);
  cuEventRecord(event, stream_);
  cuStreamWaitEvent(nullptr, event, 0);
  cuEventDestroy(event);
  launch(nullptr);
  cuMemcpyDtoH(&word, memory_, 4);
  EXPECT_EQ(word, 7);
}

TEST_F(FakeDriver, FindsAThreadWithoutAContext) {
  EXPECT_DEATH(std::thread([this] { launch(stream_); }).join(), "without a current context");
}

}  // namespace
