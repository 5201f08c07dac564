#pragma once

#include "stoker/stoker.h"

// Small ONNX models, as the bytes of their files. A letter is an open axis.

namespace stoker::testing {

/// "images:0" NxHxWx3, through two convolutions and an instance norm, to "features".
std::string detector();
/// "x" Nx64x64x3 to "score" Nx1.
std::string scorer();
/// "x" 1x1x4x4 to "y" 1x3, through a Reshape that fixes the batch. Rows aren't 16-byte multiples.
std::string fixed_batch();
/// "x" Nx16x64, through self-attention, to "y".
std::string attention();
/// "x" 1x3xHxW, through `depth` convolutions, to "y".
std::string convolutions(int depth);
/// "x" Nx32, through two products with "hidden" between them, to "y" Nx16.
std::string perceptron();
/// "x" Nx1024 times 4 MB of weights, to "y".
std::string heavy();
/// "y" = 2 * "x" + 1, with `rank` open axes.
std::string affine(int rank);
/// "x" Nx1 to "y" 1xN, by way of an NxN tensor.
std::string pairwise();
/// int64 "ids" N, to "rows" Nx4 of a table of 10, and to int64 "next" = ids + 1.
std::string embedding();
/// "y" = 0..9 up to "end", an int64 vector of one.
std::string slice_to_input();
/// The int64 indices "y" of the elements of "x" 2x3 that aren't zero.
std::string nonzero();
/// NonMaxSuppression of 20 boxes, to at most 5 in each of 2 classes.
std::string suppression();
/// As many zeros "y" as "length", an int64 vector of one, says.
std::string zeros_of_length();
/// "past" 1x2xPx4 and "step" 1x2x1x4, joined as "y".
std::string append_step();

/// A path in the temporary folder that no other process uses.
std::string scratch_path(const std::string& name);

/// The files of a Caffe model, which last as long as this does: "x" 1x1024x1x1, through a
/// convolution with 4 MB of weights, to "y".
struct HeavyCaffe {
  HeavyCaffe();
  HeavyCaffe(const HeavyCaffe&) = delete;
  ~HeavyCaffe();

  const std::string prototxt = scratch_path("heavy.prototxt");
  const std::string caffemodel = scratch_path("heavy.caffemodel");
};

std::span<const std::byte> bytes_of(const std::string& text);
Model parse(const std::string& model);

/// Seeded float32 values in [-1, 1].
Tensor noise(Shape shape, unsigned seed = 1);

}  // namespace stoker::testing
