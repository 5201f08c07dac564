#include <stoker/stoker.h>

#include <iostream>

int main() {
  auto engine = stoker::build("examples/digits/model.onnx", {.precision = stoker::Precision::fp16});
  auto context = engine.context();  // One for each thread.
  auto outputs = context.run({{"image", stoker::read_tensor("examples/digits/seven.npy")}});
  auto scores = outputs["probabilities"].values<float>();
  std::cout << std::ranges::max_element(scores) - scores.begin() << '\n';  // 7
}
