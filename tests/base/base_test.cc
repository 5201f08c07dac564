#include <gmock/gmock.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <numeric>

#include "base/files.h"
#include "base/types.h"
#include "support/errors.h"

namespace stoker {
namespace {

using ::testing::ElementsAre;

/// The values after a round trip through `type`.
std::vector<double> stored_as(DataType type, std::vector<double> values) {
  std::vector<int64_t> storage(values.size());
  convert(values.data(), DataType::float64, storage.data(), type, values.size());
  convert(storage.data(), type, values.data(), DataType::float64, values.size());
  return values;
}

TEST(Convert, FloatsTruncateAndSaturate) {
  EXPECT_THAT(stored_as(DataType::int8, {1.9, -1.9, 500, -500, NAN}),
              ElementsAre(1, -1, 127, -128, 0));
  EXPECT_THAT(stored_as(DataType::uint16, {-3, 1e9}), ElementsAre(0, 65535));
  EXPECT_THAT(stored_as(DataType::int64, {INFINITY, -INFINITY}), ElementsAre(0x1p63, -0x1p63));
  EXPECT_THAT(stored_as(DataType::boolean, {0, -0.0, 0.25, NAN}), ElementsAre(0, 0, 1, 1));
}

TEST(Convert, IntegersWrap) {
  const std::array<int32_t, 3> from = {257, -1, 128};
  std::array<int8_t, 3> to{};
  convert(from.data(), DataType::int32, to.data(), DataType::int8, from.size());
  EXPECT_THAT(to, ElementsAre(1, -1, -128));
}

TEST(Convert, HalvesRoundOnceToNearestEven) {
  EXPECT_THAT(stored_as(DataType::float16,
                        {2049, 2051, 2049 + 1e-9, 65519, 65520, 0x1p-24, 0x1p-25, 1e300}),
              ElementsAre(2048, 2052, 2050, 65504, INFINITY, 0x1p-24, 0, INFINITY));
  EXPECT_THAT(stored_as(DataType::bfloat16, {257, 259, 257 + 1e-9}), ElementsAre(256, 260, 258));
}

TEST(Convert, EveryHalfSurvivesARoundTrip) {
  std::vector<uint16_t> bits(0x7C01);  // Up to infinity.
  std::iota(bits.begin(), bits.end(), 0);
  std::vector<float> wide(bits.size());
  std::vector<uint16_t> back(bits.size());
  convert(bits.data(), DataType::float16, wide.data(), DataType::float32, bits.size());
  convert(wide.data(), DataType::float32, back.data(), DataType::float16, bits.size());
  EXPECT_TRUE(std::ranges::is_sorted(wide));
  EXPECT_EQ(back, bits);
}

TEST(CopyStrided, FollowsAnyStrides) {
  std::vector<int16_t> source(4000);
  std::iota(source.begin(), source.end(), 0);
  const std::vector<int64_t> shape = {3, 1, 37, 35};
  for (const std::vector<int64_t>& strides : std::vector<std::vector<int64_t>>{
           {0, 9, 35, 1}, {1, 0, 3, 50}, {-600, 5, 1, 37}, {2, 0, -1, 0}, {35, 7, 0, 1}}) {
    std::vector<int16_t> copy(shape[0] * shape[2] * shape[3]);
    copy_strided(&source[1500], shape, strides, sizeof(int16_t), copy.data());
    for (int64_t i = 0; i < std::ssize(copy); ++i) {
      const int64_t at = i / 35 / 37 * strides[0] + i / 35 % 37 * strides[2] + i % 35 * strides[3];
      ASSERT_EQ(copy[i], 1500 + at) << "element " << i;
    }
  }
}

class Files : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string folder_ = ::testing::TempDir() + "stoker_XXXXXX";
};

TEST_F(Files, AReadIsACopyThatAWriteDoesNotReach) {
  const std::string path = folder_ + "/é a.bin";
  write_file(path, "old");
  const Bytes before = read_file(path);
  const std::array<std::string_view, 3> parts = {"n", "", "ew!"};
  write_file(path, parts);
  EXPECT_EQ(before.text(), "old");
  EXPECT_EQ(read_file(path).text(), "new!");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, AFullDiskOrAKillLeavesTheOldFileWhole) {
  const std::string path = folder_ + "/model.engine";
  write_file(path, "old");
  // A limit on a file's size stops the write half way, with an error and a signal.
  const auto overfill = [&](void (*on_signal)(int)) {
    const rlimit limit{4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, on_signal);
    EXPECT_ERROR(write_file(path, std::string(8192, 'x')), "model.engine': File too large");
    std::_Exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(overfill(SIG_IGN), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
  EXPECT_EXIT(overfill([](int) { std::raise(SIGKILL); }), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(path).text(), "old");
}

TEST_F(Files, ErrorsNameThePathAndTheCause) {
  EXPECT_ERROR(read_file(folder_ + "/absent"), "absent': No such file");
  EXPECT_ERROR(read_file(folder_), "is a folder");
  EXPECT_ERROR(write_file(folder_ + "/absent/file", "x"), "absent/file': No such file");
  EXPECT_ERROR(write_file(folder_, "x"), "Is a directory");
}

}  // namespace
}  // namespace stoker
