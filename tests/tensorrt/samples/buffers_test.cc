#include "common/buffers.h"

#include <cstring>

#include "tensorrt/workbench.h"

namespace stoker::testing {
namespace {

using samplesCommon::BufferManager;

class Samples : public TensorRtTest {};
ON_EACH_DEVICE(Samples, "cpu", "cuda");

TEST_P(Samples, BuffersLiveInVectorsAndRefuseHugeSizes) {
  std::vector<samplesCommon::DeviceBuffer> buffers;
  for (size_t count = 1; count < 10; ++count) buffers.emplace_back(count);
  EXPECT_EQ(buffers[2].nbBytes(), 12);
  EXPECT_NE(buffers[0].data(), buffers[1].data());
  EXPECT_THROW(samplesCommon::HostBuffer(static_cast<size_t>(-4)), std::bad_alloc);
  EXPECT_EQ(samplesCommon::volume(Dims2(-1, 4)), 0);
}

TEST_P(Samples, S1_BufferManagerNeverOverruns) {
  add_profile("x", {1, 64, 64, 3}, {20, 64, 64, 3}, {100, 64, 64, 3});
  const std::shared_ptr<ICudaEngine> engine = build(scorer());
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  BufferManager buffers(engine, 1);
  EXPECT_EQ(buffers.size("score"), 100 * sizeof(float));
  EXPECT_EQ(buffers.getHostBuffer("nothing"), nullptr);
  EXPECT_REFUSED(context->executeV2(buffers.getDeviceBindings().data()), "Axis 0");

  const Tensor x = noise({100, 64, 64, 3});
  std::memcpy(buffers.getHostBuffer("x"), x.data(), x.bytes());
  context->setBindingDimensions(0, dims(x.shape()));
  buffers.copyInputToDevice();
  ASSERT_TRUE(context->executeV2(buffers.getDeviceBindings().data()));
  buffers.copyOutputToHost();
  const Tensor y(x.type(), {100, 1}, buffers.getHostBuffer("score"), buffers.size("score"));
  EXPECT_TRUE(is_close(y, reference(testing::parse(scorer()), x)));

  context->setBindingDimensions(0, Dims4(3, 64, 64, 3));
  EXPECT_EQ(BufferManager(engine, 0, context.get()).size("score"), 3 * sizeof(float));
}

}  // namespace
}  // namespace stoker::testing
