// emulate ENGINE OUTPUT.npy INPUT.npy... writes the first output that a GPU would give in FP16.

#include <iostream>

#include "check/tools/emulation.h"
#include "engine/model_state.h"
#include "engine/tensors.h"

int main(int count, char** arguments) try {
  using namespace stoker;
  if (count < 3) throw std::runtime_error("Usage: emulate ENGINE OUTPUT.npy INPUT.npy...");
  engine::Literals inputs;
  for (int i = 3; i < count; ++i) inputs.push_back(engine::to_literal(read_tensor(arguments[i])));
  const engine::Literals outputs =
      testing::emulate_fp16(Model::read(arguments[1]).state().graph, inputs);
  write_tensor(arguments[2], engine::to_tensor(outputs.front()));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
