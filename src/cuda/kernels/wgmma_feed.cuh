// The producer of the Hopper product: one thread that fills a ring of stages through the copy
// engine.
#pragma once

#include "ptx_wgmma.cuh"

/// A matrix and its weights. Each step takes the next `P::kTileK` of their depth.
struct MatrixSource {
  const TensorMap *input, *weights;

  DEVICE void start(int first_row, int) { row = first_row; }
  template <class P>
  DEVICE void load_input(uint32 to, Barrier barrier, int step) const {
    load_box(to, input, barrier, step * P::kTileK, row);
  }

  int row;
};

/// A convolution's input and weights. Steps go through each tap's channels in turn, or with a halo
/// through the channels of all `P::kStepTaps` taps at once.
struct WindowSource {
  const TensorMap *input, *weights;
  Divisor tap_steps, window_width, out_width, out_height;
  int stride_x, stride_y, before_x, before_y, dilation_x, dilation_y;

  /// Grouped convolutions read the channels that match the tile's columns, from `first_channel`.
  DEVICE void start(int pixel, int first_channel) {
    x = peel(pixel, out_width) * stride_x - before_x;
    y = peel(pixel, out_height) * stride_y - before_y;
    image = pixel;
    channel = first_channel;
  }
  template <class P>
  DEVICE void load_input(uint32 to, Barrier barrier, int step) const {
    const int depth = peel(step, tap_steps) * P::kTileK;
    const int tap_x = peel(step, window_width);
    load_windows(to, input, barrier, channel + depth, x, y, image, tap_x * dilation_x,
                 step * dilation_y);
  }

  int x, y, image, channel;
};

/// The same with three spatial axes. The taps through the planes come right after the channels, so
/// a halo, which is one plane's, takes them as more channels.
struct VolumeSource : WindowSource {
  Divisor window_planes, out_planes;
  int stride_z, before_z, dilation_z;

  DEVICE void start(int pixel, int first_channel) {
    WindowSource::start(pixel, first_channel);
    z = peel(image, out_planes) * stride_z - before_z;
  }
  template <class P>
  DEVICE void load_input(uint32 to, Barrier barrier, int step) const {
    const int depth = peel(step, tap_steps) * P::kTileK;
    const int tap_z = peel(step, window_planes), tap_x = peel(step, window_width);
    load_windows(to, input, barrier, channel + depth, x, y, z, image, tap_x * dilation_x,
                 step * dilation_y, tap_z * dilation_z);
  }

  int z;
};

/// What a block's warps agree on: its shared memory, its tiles and its share of the depth.
template <class P>
struct Pipeline {
  static constexpr int kMostStages = 48;
  static constexpr int kInboxOffset = 1024;

  /// A stage has a box of weights for each tap of a halo, for each piece of its floats, or for each
  /// slice of a tile whose columns are not all adjacent.
  static constexpr int kBoxes = P::kStepTaps * P::kPieces * P::kSlices;
  static constexpr int kBoxRows = P::kTileN / P::kSlices;
  static constexpr int kBoxRowBytes = P::kPieces > 1 ? P::kRowBytes / 2 : P::kRowBytes;

  uint32 base = shared_address(shared_memory);
  /// This block's place in its cluster: a pair that shares weights, or blocks that split the depth.
  int half = 0, part = 0;
  int first_tile = blockIdx.x, tile_stride = gridDim.x, first_step = 0, steps;

  DEVICE explicit Pipeline(const P& p) : steps(p.steps) {
    if constexpr (P::kPair) half = blockIdx.x % 2, first_tile /= 2, tile_stride /= 2;
    if constexpr (P::kSplit) {
      part = blockIdx.x & ((1 << p.split_shift) - 1);
      first_tile >>= p.split_shift;
      tile_stride >>= p.split_shift;
      first_step = part * p.steps >> p.split_shift;
      steps = ((part + 1) * p.steps >> p.split_shift) - first_step;
    }
  }

  DEVICE Barrier full() const { return {base}; }
  DEVICE Barrier empty() const { return full()[kMostStages]; }
  DEVICE Barrier turn() const { return empty()[kMostStages]; }
  DEVICE Barrier delivered() const { return turn()[2]; }
  DEVICE uint32 stage(const P& p, int slot) const {
    return base + p.stages_offset + slot * p.stage_bytes;
  }

  /// A tile's first row and column.
  DEVICE int2 corner(const P& p, int tile) const {
    tile = swept(p, tile, p.tiles);
    const int column = peel(tile, p.column_tiles) * P::kColumnStep;
    return {(tile << P::kPair | half) * P::kRowStep, column};
  }
};

/// A position in the ring of stages.
struct Ring {
  int slot = 0, parity = 0;

  DEVICE void advance(int stages) {
    if (++slot == stages) slot = 0, parity ^= 1;
  }
};

/// With `P::kTwoSources`, the second source's steps follow the first's, so their products add up.
/// A sequel's `P::kSequelSteps` come last, and `Finish` loads them.
template <class Finish, class P>
DEVICE void feed(const P& p, const Pipeline<P>& pipeline) {
  auto first = p.first_source();
  auto second = p.second_source();
  const auto with_source = [&](int step, auto use) {
    if (P::kTwoSources && step >= p.first_steps) {
      use(second, step - p.first_steps);
    } else {
      use(first, step);
    }
  };
  constexpr int kBoxes = Pipeline<P>::kBoxes, kBoxRows = Pipeline<P>::kBoxRows,
                kBoxRowBytes = Pipeline<P>::kBoxRowBytes;
  const auto place_of = [&](int step, int column, int box) -> int2 {
    if constexpr (P::kSlices > 1) return {step * P::kTileK, column + box * P::kSliceStep};
    return {(P::kPieces > 1 ? step * P::kPieces + box : box * p.steps + step) * P::kTileK, column};
  };
  const auto load_weights = [&](int slot, int step, int column) {
    const Barrier full = pipeline.full()[slot];
    const int skipped = pipeline.half * (kBoxRows / 2);
    full.expect(p.input_bytes + kBoxes * kBoxRows * kBoxRowBytes);
    with_source(step, [&](const auto& source, int step) {
      UNROLL for (int box = 0; box < kBoxes; ++box) {
        const uint32 to =
            pipeline.stage(p, slot) + p.weights_offset + (box * kBoxRows + skipped) * kBoxRowBytes;
        const auto [x, y] = place_of(step, column + skipped, box);
        if constexpr (P::kPair) {
          load_box_for_pair(to, source.weights, full, x, y);
        } else {
          load_box(to, source.weights, full, x, y);
        }
      }
    });
  };

  if constexpr (P::kStagesWeights) {
    int total = 0;
    p.stage_weights([&](int, const void*, int bytes) { total += bytes; });
    pipeline.delivered().expect(total);
    p.stage_weights([&](int offset, const void* from, int bytes) {
      load_bytes<false>(pipeline.base + offset, from, bytes, pipeline.delivered());
    });
  }
  // While earlier steps still run, weights fill the ring, and those that don't fit come to L2.
  const int2 first_corner = pipeline.corner(p, pipeline.first_tile);
  int ahead = smaller(p.stages, pipeline.steps);
  for (int i = 0; i < ahead; ++i) load_weights(i, pipeline.first_step + i, first_corner.y);
  if (!P::kPair && first_corner.x == 0) {
    for (int i = ahead; i < pipeline.steps; ++i) {
      with_source(pipeline.first_step + i, [&](const auto& source, int step) {
        UNROLL for (int box = 0; box < kBoxes; ++box) {
          const auto [x, y] = place_of(step, first_corner.y, box);
          prefetch_box(source.weights, x, y);
        }
      });
    }
  }
  prefetch(first.input);
  if constexpr (P::kTwoSources) prefetch(second.input);
  const auto start = [&](int2 corner) {
    first.start(corner.x, P::kGrouped ? corner.y : 0);
    if constexpr (P::kTwoSources) second.start(corner.x, 0);
  };
  const auto load_input = [&](int slot, int step) {
    with_source(step, [&](const auto& source, int step) {
      source.template load_input<P>(pipeline.stage(p, slot), pipeline.full()[slot], step);
    });
  };
  start(first_corner);
  // Where each stage always serves the same step of the same columns, its weights stay.
  const bool keeps_weights = !P::kSplit && P::kSequelSteps == 0 && p.stages % pipeline.steps == 0 &&
                             pipeline.tile_stride % p.column_tiles.value == 0;
  int unfilled = p.stages - ahead;
  wait_for_inputs(p);

  Ring ring;
  for (int i = 0; i < ahead; ++i, ring.advance(p.stages)) load_input(i, pipeline.first_step + i);
  for (int tile = pipeline.first_tile; tile < p.tiles; tile += pipeline.tile_stride, ahead = 0) {
    const int2 corner = pipeline.corner(p, tile);
    start(corner);
    for (int i = ahead; i < pipeline.steps; ++i, ring.advance(p.stages)) {
      pipeline.empty()[ring.slot].wait(ring.parity ^ 1);
      if (unfilled-- > 0 || !keeps_weights) {
        load_weights(ring.slot, pipeline.first_step + i, corner.y);
      } else {
        pipeline.full()[ring.slot].expect(p.input_bytes);
      }
      load_input(ring.slot, pipeline.first_step + i);
    }
    if constexpr (P::kSequelSteps > 0) {
#pragma unroll 1
      for (int i = 0; i < P::kSequelSteps; ++i, ring.advance(p.stages)) {
        pipeline.empty()[ring.slot].wait(ring.parity ^ 1);
        Finish::load(p, i, pipeline.half, pipeline.stage(p, ring.slot), pipeline.full()[ring.slot]);
      }
    }
  }
  if constexpr (P::kPair) {  // The other block's releases must land while this one is still there.
    for (int i = 0; i < p.stages; ++i, ring.advance(p.stages))
      pipeline.empty()[ring.slot].wait(ring.parity ^ 1);
  }
}
