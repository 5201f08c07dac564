// A convolution of stride 2 over at most 4 channels, and the max pool after it, on Hopper.
//
// Two pixels fill 16 bytes, so neighbouring windows start 16 bytes apart, and a row of input is
// already a tile as wgmma reads it. The weights are the left operand, and stay in registers. A
// block goes down a strip of the image with a ring of input rows, and pools down the rows in
// registers.
#pragma once

#include "fragments.cuh"
#include "ptx_wgmma.cuh"

/// `In` and `Pooled` are indexed by (image, y, x, channel). `Out` is indexed by (channel, 0), and
/// takes 8 pixels of that channel.
template <class In, class Out, class Pooled, class P>
class StreamConv {
 public:
  static DEVICE void run(const P& p) {
    begin_step(p);
    StreamConv conv(p);
    // What lies past a row's pixels must not seem to overflow.
    for (int i = threadIdx.x * 16; i < 2 * kRingBytes; i += 128 * 16)
      write(shared_memory + i, uint4{});
    __syncthreads();
    wait_for_inputs(p);
    Rows first[P::kLead + 1];
    UNROLL for (int i = 0; i <= P::kLead; ++i) conv.fetch(first[i], i);
    UNROLL for (int i = 0; i <= P::kLead; ++i) conv.commit(first[i], i);
    publish_stores();
    __syncthreads();

    Row latest;
    if constexpr (kShared > 0) latest = conv.convolve(0, [] {});
    const int count = smaller<int>(p.band, p.pooled_height - conv.top_);
#pragma unroll 1
    for (int y = 0; y < count; ++y) {
      Rows next;
      if (y + 1 < count) conv.fetch(next, P::kLead + 1 + y);
      Row most = latest;
      UNROLL for (int i = kShared; i < P::kPoolY; ++i) {
        latest = conv.convolve(y * P::kPoolStrideY + i, [&] {
          if (i == kShared && y > 0) conv.pool(y - 1);
          if (i + 1 == P::kPoolY && y + 1 < count) conv.commit(next, P::kLead + 1 + y);
        });
        UNROLL for (int j = 0; j < P::kPixels / 4; ++j) most[j] =
            i == 0 ? latest[j] : larger_pair<Operand>(most[j], latest[j]);
      }
      conv.transpose(most, y);
      publish_stores();
      __syncthreads();
    }
    conv.pool(count - 1);
  }

 private:
  using Operand = typename P::Operand;
  using Vector = Raw<Operand, 8>;
  /// A lane's part of a row of results: pairs of pixels, in its upper and lower channel by turns.
  using Row = Pack<uint32, P::kPixels / 4>;

  /// Whether pooling windows share a row, and the rows of input that each window adds.
  static constexpr int kShared = P::kPoolY - P::kPoolStrideY,
                       kNewRows = P::kPoolStrideY * P::kStrideY;
  /// The ring's first batch has this many rows that no window reaches.
  static constexpr int kSpareRows =
      (P::kLead + 1) * kNewRows - (P::kPoolY - 1) * P::kStrideY - P::kSizeY;
  static constexpr int kSteps = P::kSizeY * P::kRowSteps, kResultPitch = 144;
  static constexpr int kItems = kNewRows * P::kInputPixels, kBatch = ceil_div(kItems, 128);

  /// The ring is there twice, so that a window's rows don't wrap around.
  static constexpr int kRingBytes = P::kRingRows * P::kRowPitch;

  struct Rows {
    typename In::Fetched fetched[kBatch];
  };

  DEVICE explicit StreamConv(const P& p) : p_(p), image_(swept(p, blockIdx.x, gridDim.x)) {
    channel_ = peel(image_, p.column_tiles) * 64;
    left_ = peel(image_, p.strips) * P::kStrip;
    top_ = peel(image_, p.bands) * p.band;
    const int channel = channel_ + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    UNROLL for (int i = 0; i < 2 * ceil_div(kSteps, 2); ++i) {
      weights_[i] = read<Pack<uint32, 4>, true>(
          p.weights + (channel + i % 2 * 8) * P::kWeightPitch + i / 2 * 32 + threadIdx.x % 4 * 8);
    }
    UNROLL for (int half = 0; half < 2; ++half) {
      at_[half] = {smaller<int>(channel + 8 * half, p.columns - 1), 0};
      fetched_[half] = Out::fetch(p, at_[half]);
    }
  }

  /// The strip's first result of the convolution.
  DEVICE int first_x() const { return left_ * P::kPoolStrideX - P::kPoolBeforeX; }
  DEVICE int first_y() const { return top_ * P::kPoolStrideY - P::kPoolBeforeY; }
  static DEVICE int ring_offset(uint32 row) { return row % P::kRingRows * P::kRowPitch; }
  /// Rows of results take two places in turn.
  static DEVICE char* results(int y) {
    return shared_memory + 2 * kRingBytes + y % 2 * P::kPixels * kResultPitch;
  }

  DEVICE bool locate(int batch, uint32 item, typename In::At& at) const {
    const int y = first_y() * P::kStrideY - p_.before_y - kSpareRows + batch * kNewRows +
                  item / P::kInputPixels;
    const int x = first_x() * 2 - p_.before_x + item % P::kInputPixels;
    at = {image_, y, x, 0};
    return item < kItems && uint32(y) < uint32(p_.in_height) && uint32(x) < uint32(p_.in_width);
  }

  DEVICE void fetch(Rows& rows, int batch) const {
    UNROLL for (int i = 0; i < kBatch; ++i) {
      typename In::At at;
      if (locate(batch, i * 128 + threadIdx.x, at)) rows.fetched[i] = In::fetch(p_, at);
    }
  }

  DEVICE void commit(const Rows& rows, int batch) const {
    UNROLL for (int i = 0; i < kBatch; ++i) {
      const uint32 item = i * 128 + threadIdx.x;
      typename In::At at;
      Raw<Operand, 4> pixel = {};
      if (locate(batch, item, at)) pixel = pixel.from(In::apply(p_, at, rows.fetched[i]));
      if (item >= kItems) continue;
      char* const place = shared_memory + ring_offset(batch * kNewRows + item / P::kInputPixels) +
                          item % P::kInputPixels * 8;
      write(place, pixel), write(place + kRingBytes, pixel);
    }
  }

  /// The strip's row number `y`, which is minus infinity outside the image. `meanwhile` runs while
  /// the tensor cores work.
  DEVICE Row convolve(int y, auto meanwhile) const {
    float sums[P::kPixels / 2];
    const uint64 first = plain_descriptor(
        shared_address(shared_memory) + ring_offset(kSpareRows + y * P::kStrideY), 16);
    wgmma_begin();
    UNROLL for (int k = 0; k < kSteps; ++k) {
      wgmma<Operand>(sums, fragment(weights_, k),
                     first + k / P::kRowSteps * (P::kRowPitch / 16) + k % P::kRowSteps * 2, k > 0);
    }
    wgmma_commit();
    meanwhile();
    wgmma_wait<0>();
    pin(sums);
    if (uint32(first_y() + y) >= uint32(p_.out_height))
      return splat<P::kPixels / 4>(pair_of<Operand>(-infinity(), -infinity()));
    Row row;
    UNROLL for (int i = 0; i < P::kPixels / 16; ++i) {
      const Vector vector =
          Vector::from(Out::apply(p_, at_[i % 2], fetched_[i % 2], results_of(sums, i / 2, i % 2)));
      UNROLL for (int j = 0; j < 4; ++j) row[i / 2 * 8 + 2 * j + i % 2] = vector.bits[j];
    }
    return row;
  }

  /// Leaves a row in shared memory with its channels last.
  static DEVICE void transpose(const Row& row, int y) {
    const int lane = threadIdx.x % 32;
    char* const mine = results(y) + (lane / 16 * 8 + lane % 8) * kResultPitch +
                       threadIdx.x / 32 * 32 + lane / 8 % 2 * 16;
    UNROLL for (int i = 0; i < P::kPixels / 4; i += 4)
        store_transposed(mine + 4 * i * kResultPitch, {row[i], row[i + 1], row[i + 2], row[i + 3]});
  }

  DEVICE void pool(int y) const {
    UNROLL for (int first = 0; first < P::kStrip; first += 16) {
      const int x = first + threadIdx.x / 8, channel = threadIdx.x % 8 * 8;
      if (x >= P::kStrip || left_ + x >= p_.pooled_width || channel_ + channel >= p_.columns)
        continue;
      Vector most = Vector::from(splat<8>(-infinity()));
      UNROLL for (int tap = 0; tap < P::kPoolX; ++tap) {
        const int pixel = x * P::kPoolStrideX + tap;
        if (uint32(first_x() + pixel) >= uint32(p_.out_width)) continue;
        const auto other = read<Vector>(results(y) + pixel * kResultPitch + 2 * channel);
        UNROLL for (int i = 0; i < 4; ++i) most.bits[i] =
            larger_pair<Operand>(most.bits[i], other.bits[i]);
      }
      finish<Pooled>(p_, {image_, top_ + y, left_ + x, channel_ + channel},
                     most.template as<float>());
    }
  }

  const P& p_;
  int image_, top_, left_, channel_;
  typename Out::At at_[2];
  typename Out::Fetched fetched_[2];
  Pack<uint32, 4> weights_[2 * ceil_div(kSteps, 2)];
};
