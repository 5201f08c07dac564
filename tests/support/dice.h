#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace stoker::testing {

/// Seeded choices that are the same with every standard library.
class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int below(int64_t limit) { return static_cast<int>(random_() % limit); }
  bool flip() { return below(2) == 0; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  /// 0, 1, ..., count - 1 in some order.
  std::vector<int> permutation(int count) {
    std::vector<int> order;
    for (int i = 0; i < count; ++i) order.insert(order.begin() + below(i + 1), i);
    return order;
  }

 private:
  std::mt19937 random_;
};

}  // namespace stoker::testing
