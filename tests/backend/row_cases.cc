#include <cmath>

#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;

Value scan(Combine combine, Value x) { return x.builder().add(ir::PrefixScan{combine}, {x}); }

Value top(Value x, const Dim& count, bool largest) {
  return x.builder().add(ir::TopK{count, largest}, {x});
}

Value scatter(Combine combine, Value x, Value places, const Dim& length) {
  return x.builder().add(ir::Scatter{combine, length}, {x, broadcast(places, x.shape())});
}

/// Whole numbers, so that every precision agrees and scores tie.
Value suppress(Network& net, const Dim& rows, const Dim& boxes, const Dim& count) {
  const Value score = net.integers({rows, boxes}, float32, -40, 200);
  const Value low = net.integers({rows, boxes, 2}, float32, 0, 12);
  const Value size = net.integers({rows, boxes, 2}, float32, 0, 9);
  const Value is_out = map(Function::less, {score, scalar_like(score, -20)});
  return net.add(ir::Suppress{count},
                 {select(is_out, scalar_like(score, NAN), score), join({low, low + size}, 2),
                  broadcast(scalar_like(score, 0.25), {rows})});
}

Value recurrence(Network& net, bool has_memory, const Dim& steps, const Dim& rows, int64_t width) {
  const ir::Recurrence op{has_memory};
  return net.add(op, {net.normal({steps, rows, op.gates(), width}),
                      net.weights({op.gates(), width, width}, 1 / std::sqrt(width)),
                      net.weights({op.gates(), width}), net.normal({rows, op.states(), width})});
}

}  // namespace

Cases row_cases() {
  return {
      {"prefix_scan",
       [](Network& net) -> Outputs {
         return {relu(scan(Combine::sum, net.normal({3, 2, 1300}))),
                 scan(Combine::product, net.normal({70, 5}, float64)),
                 scan(Combine::max, net.integers({45}, int8, -128, 127))};
       }},
      {"prefix_scan_columns",
       [](Network& net) -> Outputs {
         return {
             scan(Combine::sum, transpose(net.normal({3, 21, 70}), {0, 2, 1})) * 2,
             scan(Combine::min, transpose(net.integers({9, 2, 33}, int32, -99, 99), {2, 1, 0}))};
       }},
      {"prefix_scan_open",
       [](Network& net) -> Outputs {
         const Value x = net.integers({net.symbol("n"), 3}, int64, -9, 9);
         return {scan(Combine::sum, transpose(x, {1, 0})) - 1};
       },
       {{100}, {1}, {2049}, {0}}},
      {"top_k",
       [](Network& net) -> Outputs {
         const Value odd = net.repeating({2, 9}, float32, {1, NAN, -0.0, 0, INFINITY, NAN, -2});
         return {top(net.integers({3, 2, 2500}, float32, -500, 500), 70, true), top(odd, 9, true),
                 top(odd, 9, false), top(net.integers({33}, uint8, 0, 255), 1, false)};
       }},
      {"top_k_of_many",
       [](Network& net) -> Outputs {
         // Every 128th is large, so a few threads have all the best.
         std::vector<double> crowded(128, 0);
         crowded[5] = crowded[70] = 1;
         const Value rising = cast(iota(net, 40000), float32);
         return {top(net.repeating({40000}, float32, crowded) * rising, 60, true),
                 top(net.integers({2, 3001}, int16, -9, 9), 1500, false)};
       }},
      {"top_k_of_one",
       [](Network& net) -> Outputs {
         const Value odd = net.repeating({5, 3}, float32, {1, NAN, -0.0, 0, INFINITY, NAN, -2});
         const Value columns = transpose(net.integers({21, 700}, float32, -9, 9), {1, 0});
         return {top(net.integers({3, 9000}, float32, -900, 900), 1, true), top(odd, 1, true),
                 top(odd, 1, false), top(columns, 1, false),
                 top(net.integers({7, 300}, int32, -99, 99), 1, true)};
       }},
      {"top_k_open",
       [](Network& net) -> Outputs {
         const Dim length = net.symbol("n");
         return {top(net.integers({2, length}, int64, -50, 50), length, false) * 2};
       },
       {{64}, {1}, {333}, {0}}},
      {"scatter",
       [](Network& net) -> Outputs {
         const Value places = net.integers({1300}, int64, -3, 9);
         return {scatter(Combine::sum, net.normal({3, 1300}), places, 7) + 1,
                 scatter(Combine::max, net.integers({2, 900}, int32, -99, 99),
                         net.integers({2, 900}, int64, 0, 5000), 4500)};
       }},
      {"scatter_open",
       [](Network& net) -> Outputs {
         const Dim count = net.symbol("m"), length = net.symbol("n");
         return {scatter(Combine::sum, net.integers({2, count}, int64, 1, 9),
                         net.integers({count}, int64, 0, 2100), length) +
                 net.integers({length}, int64, 0, 9)};
       },
       {{200, 2100}, {0, 5}, {3000, 1}, {4, 0}}},
      {"recurrence_lstm",
       [](Network& net) -> Outputs {
         return {recurrence(net, true, 9, 3, 256) * 2, recurrence(net, true, 5, 11, 7)};
       }},
      {"recurrence_gru",
       [](Network& net) -> Outputs {
         return {recurrence(net, false, 4, 2, 500), recurrence(net, false, 6, 17, 100) + 1};
       }},
      {"recurrence_open",
       [](Network& net) -> Outputs {
         return {recurrence(net, true, net.symbol("steps"), net.symbol("rows"), 72)};
       },
       {{20, 4}, {1, 1}, {3, 300}, {0, 2}, {2, 0}}},
      {"suppress",
       [](Network& net) -> Outputs {
         return {suppress(net, 3, 40, 40), suppress(net, 1, 17000, 30) + 1,
                 suppress(net, 2, 3000, 900)};
       }},
      {"suppress_open",
       [](Network& net) -> Outputs { return {suppress(net, 2, net.symbol("n"), 12)}; },
       {{100}, {1}, {5000}, {0}}},
  };
}

}  // namespace stoker::testing
