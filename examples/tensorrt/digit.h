#pragma once

#include <algorithm>
#include <fstream>
#include <iostream>
#include <vector>

// What both examples do apart from TensorRT.

constexpr int kSide = 32;

/// The pixels are the float32 values that end the second argument's file, as in a .npy file.
inline bool read_arguments(int argc, char** argv, std::vector<float>& image) {
  image.resize(kSide * kSide);
  const auto bytes = static_cast<std::streamoff>(image.size() * sizeof(float));
  std::ifstream file(argc == 3 ? argv[2] : "", std::ios::binary);
  if (file.seekg(-bytes, std::ios::end).read(reinterpret_cast<char*>(image.data()), bytes))
    return true;
  std::cerr << "Usage: " << argv[0] << " MODEL.onnx IMAGE.npy\n";
  return false;
}

inline void print_best(const float* scores, int count) {
  std::cout << std::max_element(scores, scores + count) - scores << '\n';
}
