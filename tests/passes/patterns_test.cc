// What `optimize` makes of the forms in which exporters write networks.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "passes/passes.h"
#include "reference/evaluate.h"
#include "support/compare.h"
#include "support/network.h"

namespace stoker::testing {
namespace {

using namespace ir;
using ::testing::HasSubstr;
using ::testing::Not;

Value apply(Function function, Value x) { return map(function, {x}); }
Value power(Value x, double exponent) { return map(Function::pow, {x, scalar_like(x, exponent)}); }

/// A convolution as importers give it.
Value planar_conv(Value x, int64_t channels, const Square& square = {}) {
  return move_axis(conv(move_axis(x, 1, -1), channels, square), -1, 1);
}

class Optimizing : public ::testing::Test {
 protected:
  /// The nodes that are left on the way from the inputs, in order. Checks the values too.
  std::string nodes(Value y) {
    net_.output("y", y);
    const std::vector<Literal> inputs = net_.draw_inputs({3});
    const Graph graph = net_.finish();
    optimized_ = passes::optimize(graph);
    verify(optimized_);
    EXPECT_EQ(difference(reference::evaluate(optimized_, inputs)[0],
                         reference::evaluate(graph, inputs)[0], Precision::fp32),
              "");

    std::string names;
    std::vector<bool> varies;
    for (const Node& node : optimized_.nodes) {
      const bool reads_data =
          std::ranges::any_of(node.inputs, [&](NodeId id) { return varies[id]; });
      varies.push_back(reads_data || node.as<Input>() != nullptr);
      if (!reads_data) continue;
      names += names.empty() ? "" : " ";
      names += node.as<Map>() != nullptr ? info(node.as<Map>()->function).name : name_of(node.op);
    }
    return names;
  }

  Value image(int64_t channels = 4) {
    return move_axis(net_.normal({batch_, 6, 6, channels}), 3, 1);
  }
  Value tokens() { return net_.normal({batch_, 5, 16}); }
  Value heads() { return net_.normal({batch_, 2, 5, 8}); }
  Value per_channel(Value x) { return net_.weights({x.dim(1).value(), 1, 1}, 0.1) + 1; }
  Value mask() {
    return net_.repeating({batch_, 1, 5, 5}, DataType::boolean, {0, 0, 0, 0, 0, 1, 0});
  }

  Value scores() {
    const Value q = heads();
    return matmul(q, move_axis(heads(), 2, 3));
  }
  Value attend(Value scores) { return matmul(softmax(scores, scores.rank() - 1), heads()); }

  Network net_;
  const Dim batch_ = net_.symbol("batch");
  Graph optimized_;
};

TEST_F(Optimizing, GeluInEachForm) {
  Value x = tokens();
  x = x * (apply(Function::erf, x / 1.4142135) + 1) * 0.5;
  x = x * 0.5 * (apply(Function::tanh, (x + power(x, 3) * 0.044715) * 0.7978846) + 1);
  x = x * (apply(Function::tanh, x * 0.7978846 * (x * 0.044715 * x + 1)) * 0.5 + 0.5);
  EXPECT_EQ(nodes(x), "gelu gelu_tanh gelu_tanh");
}

TEST_F(Optimizing, SiluInEachFormAndInAGate) {
  Value x = tokens();
  x = x / (apply(Function::exp, -x) + 1);
  EXPECT_EQ(nodes(sigmoid(x) * tokens() * x), "silu silu mul");
}

TEST_F(Optimizing, NearlyGeluIsLeftAlone) {
  const Value x = tokens();
  EXPECT_THAT(nodes(x * (apply(Function::erf, x * 0.7) + 1) * 0.5), Not(HasSubstr("gelu")));
}

TEST_F(Optimizing, NormsInEachForm) {
  Value x = tokens();
  const Value centered = x - mean(x, {2});
  x = centered / apply(Function::sqrt, mean(power(centered, 2), {2}) + 1e-5);
  x = x * (scalar_like(x, 1) / apply(Function::sqrt, mean(x * x, {0, 2}) + 1e-6));
  const Value first = mean(x, {1});
  x = (x - first) * power(relu(mean(x * x, {1}) - first * first) + 0.1, -0.5);
  EXPECT_EQ(nodes(x), "Normalize Normalize Normalize");
}

TEST_F(Optimizing, ANormWithItsScaleMultipliedOut) {
  const Value x = tokens();
  const Value centre = mean(x, {2});
  const Value k =
      apply(Function::rsqrt, mean(power(x - centre, 2), {2}) + 1e-5) * net_.weights({16});
  EXPECT_EQ(nodes(x * k + (net_.weights({16}) - centre * k)), "Normalize mul add");
}

TEST_F(Optimizing, AStatisticOnOtherAxesIsNoNorm) {
  const Value x = net_.normal({batch_, 4, 4});
  const Value turned = reshape(mean(x * x, {2}), {batch_, 1, 4});
  EXPECT_THAT(nodes(x / apply(Function::sqrt, turned + 1)), Not(HasSubstr("Normalize")));
}

TEST_F(Optimizing, AttentionWithScaledOperandsAndAGuard) {
  const Value q = heads() * 0.6;
  const Value flat = move_axis(reshape(heads(), {batch_ * 2, 5, 8}), 1, 2);
  const Value bias = select(mask(), scalar_like(q, 0), scalar_like(q, -INFINITY));
  const Value p = softmax(matmul(q, reshape(flat, {batch_, 2, 8, 5}) * 0.6) + bias, 3);
  const Value guarded = select(apply(Function::is_nan, p), scalar_like(p, 0), p);
  EXPECT_EQ(nodes(matmul(guarded, heads())), "select Broadcast Attention");
}

TEST_F(Optimizing, AttentionWithAFiniteFillKeepsRowsThatAreAllMasked) {
  const Value s = scores() / 3;
  EXPECT_EQ(nodes(attend(select(mask(), s, scalar_like(s, -1e4)))), "select Broadcast Attention");
}

TEST_F(Optimizing, AttentionWithHeadsJoinedToTheBatch) {
  const auto flat = [&](Value x) { return reshape(x, {batch_ * 2, 5, x.dim(3)}); };
  const Value q = flat(heads());
  const Value s = reshape(matmul(q, move_axis(flat(heads()), 1, 2)), {batch_, 2, 5, 5});
  const Value p = softmax(flat(s + net_.weights({2, 5, 5})), 2);
  EXPECT_EQ(nodes(reshape(matmul(p, flat(heads())), {batch_, 2, 5, 8})), "Attention");
}

TEST_F(Optimizing, SharedKeysAndValuesAreNotRepeated) {
  const auto repeated = [&] {
    return reshape(broadcast(unsqueeze(heads(), 2), {batch_, 2, 3, 5, 8}), {batch_, 6, 5, 8});
  };
  const Value q = net_.normal({batch_, 6, 4, 8});
  const Value p = softmax(matmul(q, move_axis(repeated(), 2, 3)), 3);
  EXPECT_EQ(nodes(matmul(p, repeated())), "Attention");
}

TEST_F(Optimizing, ABiasThatRepeatsAlongTheBatchIsLookedUp) {
  const Value q = reshape(net_.normal({batch_, 4, 2, 5, 8}), {batch_ * 4, 2, 5, 8});
  const Value tiled = broadcast(net_.weights({4, 1, 5, 5}), {batch_, 4, 2, 5, 5});
  nodes(net_.add(Attention{1, false}, {q, q, q, reshape(tiled, {batch_ * 4, 2, 5, 5})}));
  EXPECT_THAT(text(optimized_), HasSubstr("Gather"));
}

TEST_F(Optimizing, WeightsThatNoStridesReachAreCopiedAtBuild) {
  const Value weights = reshape(transpose(net_.weights({4, 4, 100}), {1, 0, 2}), {16, 100});
  EXPECT_NE(weights.as<Constant>(), nullptr);
  EXPECT_EQ(nodes(matmul(tokens(), weights)), "MatMul");
}

TEST_F(Optimizing, HeadsThatRepeatInTurnAreNoGroups) {
  const Value k =
      reshape(broadcast(unsqueeze(heads(), 1), {batch_, 2, 2, 5, 8}), {batch_, 4, 5, 8});
  EXPECT_THAT(nodes(net_.add(Attention{1, false}, {net_.normal({batch_, 4, 4, 8}), k, k})),
              HasSubstr("Broadcast"));
}

TEST_F(Optimizing, ARotaryEmbeddingSwapsHalvesByAView) {
  const Value x = heads();
  const Value turned = join({-slice(x, 3, 4, 4), slice(x, 3, 0, 4)}, 3);
  const Value straight = x * net_.weights({5, 8});
  EXPECT_EQ(nodes(straight + turned * net_.weights({5, 8})),
            "Reshape Slice neg select mul mul Reshape add Reshape");
}

TEST_F(Optimizing, WeightsThatAreAlsoReturnedAreNotFused) {
  const Value p = softmax(scores(), 3);
  net_.output("weights", p);
  EXPECT_THAT(nodes(matmul(p, heads())), Not(HasSubstr("Attention")));
}

TEST_F(Optimizing, AOneHotProductIsALookup) {
  const Value ids = net_.integers({batch_, 20, 1}, DataType::int64, -2, 7);
  const Value hot = cast(map(Function::equal, {ids, iota(net_, 6)}), DataType::float32);
  EXPECT_EQ(nodes(matmul(hot, net_.weights({6, 4}))), "Reshape less min select Gather");
}

TEST_F(Optimizing, AConvolutionalNetworkLosesItsTransposesAndBatchNorms) {
  const Value x = image();
  const Value padded = net_.add(Pad{{0, 0, 1, 0}, {0, 0, 1, 2}}, {x, scalar_like(x, 0)});
  Value y = planar_conv(padded, 4, {.size = 3, .before = 0, .after = 0});
  y = relu((y - per_channel(y)) / per_channel(y) * per_channel(y) + per_channel(y) + x);
  y = y * sigmoid(planar_conv(mean(y, {2, 3}), 4));
  EXPECT_EQ(nodes(linear(reshape(y, {batch_, 144}), 3)),
            "Conv add add relu Reduce div Conv add sigmoid Broadcast mul Reshape MatMul add");
}

TEST_F(Optimizing, AGroupNormStaysChannelsLast) {
  const Value groups = reshape(planar_conv(image(), 8), {batch_, 2, 144});
  const Value norm = reshape(net_.add(Normalize{{2}, 1e-5, true}, {groups}), {batch_, 8, 6, 6});
  EXPECT_EQ(nodes(move_axis(planar_conv(relu(norm), 4), 1, 3)),
            "Conv add Reshape Normalize relu Reshape Conv add");
}

TEST_F(Optimizing, APixelShuffleIsOneTranspose) {
  const Value split = reshape(planar_conv(image(), 8), {batch_, 2, 2, 2, 6, 6});
  const Value large = reshape(transpose(split, {0, 1, 4, 2, 5, 3}), {batch_, 2, 12, 12});
  EXPECT_EQ(nodes(move_axis(planar_conv(relu(large), 4), 1, 3)),
            "Conv add Reshape Transpose relu Reshape Conv add");
}

TEST_F(Optimizing, OnlyTheUsedHalfOfAChannelShuffleIsCopied) {
  const Value groups = reshape(net_.normal({batch_, 5, 12}), {batch_, 5, 2, 6});
  const Value shuffled = reshape(move_axis(groups, 2, 3), {batch_, 5, 12});
  EXPECT_EQ(nodes(slice(shuffled, 2, 6, 6)), "Reshape Slice Transpose Reshape");
}

TEST_F(Optimizing, AVolumeOfFewChannelsIsConvolvedAsPlanes) {
  EXPECT_THAT(nodes(conv(net_.normal({batch_, 5, 4, 6, 2}), 3, {.size = 3, .dilation = 2})),
              HasSubstr("Gather"));
}

TEST_F(Optimizing, HeadsOfOneQueryThatShareKeysAreOneHead) {
  const Value keys = heads();
  const Value y = net_.add(Attention{0.5, false}, {net_.normal({batch_, 6, 1, 8}), keys, keys,
                                                   net_.normal({batch_, 6, 1, 5})});
  EXPECT_EQ(nodes(y), "Reshape Reshape Attention Reshape");
}

TEST_F(Optimizing, ADetectionHeadEndsInAPlacement) {
  const Value x = image();
  const Value fine = reshape(planar_conv(x, 7), {batch_, 7, 36});
  const Value all = join({fine, reshape(planar_conv(x, 7, {.stride = 2}), {batch_, 7, 9})}, 2);
  const Value y = join({slice(all, 1, 0, 4), sigmoid(slice(all, 1, 4, 3))}, 1);
  EXPECT_EQ(nodes(move_axis(y, 1, 2)),
            "Conv add Conv add sigmoid sigmoid select Reshape select Reshape Concat");
}

TEST_F(Optimizing, PatchesOfAPlanarImageAreMultiplied) {
  const Value y = planar_conv(net_.normal({batch_, 3, 9, 8}), 8,
                              {.size = 4, .stride = 4, .before = 0, .after = 0});
  EXPECT_EQ(nodes(move_axis(y, 1, 3)), "Slice Transpose Reshape Transpose Reshape MatMul add");
}

TEST_F(Optimizing, PatchesOfAnInterleavedImageAreMultiplied) {
  const Value y = conv(net_.normal({batch_, 4, 6, 3}), 8, {.size = 2, .stride = 2});
  EXPECT_EQ(nodes(y), "Reshape Transpose Reshape MatMul add");
}

TEST_F(Optimizing, ATransposedConvolutionMultipliesNoZeros) {
  const Value x = net_.normal({2, batch_, 4, 3});
  std::vector<Value> results;
  for (const int64_t spread : {2, 3}) {
    for (const int64_t size : {1, 2, 3, 4, 7}) {
      for (int64_t before = 0; before < size; ++before) {
        for (const int64_t after : {size / 2, size - 1, size + 1}) {
          if (before + after + 1 < size) continue;
          const Value y =
              conv(x, 2, {.size = size, .spread = spread, .before = before, .after = after});
          results.push_back(reshape(y, {product(y.shape())}));
        }
      }
    }
  }
  nodes(concat(results, 0));
  EXPECT_THAT(text(optimized_), HasSubstr("spread=[1, 1]"));
  EXPECT_THAT(text(optimized_), Not(::testing::ContainsRegex("spread=.[23]")));
}

TEST_F(Optimizing, ShiftedWindowsAreGatheredOnceForEachBlock) {
  const Value y = window_block(window_block(net_.normal({batch_, 4, 4, 16}), 0), 1);
  const std::string block =
      "Gather Normalize MatMul add Reshape Attention Reshape MatMul add add Normalize "
      "MatMul add gelu MatMul add add ";
  EXPECT_EQ(nodes(layer_norm(y)), "Reshape " + block + block + "Gather Normalize mul add Reshape");
}

TEST_F(Optimizing, WindowsThatStayAreGatheredOnlyAtTheEnds) {
  const Value y = window_block(window_block(net_.normal({2, 4, 4, 16}), 1), 1);
  const std::string names = nodes(layer_norm(y));
  const size_t second_block = names.find("gelu");
  EXPECT_EQ(names.find("Gather", second_block), names.rfind("Gather")) << names;
}

TEST_F(Optimizing, NeighbouringPixelsAreJoinedByAGather) {
  const Value x = net_.normal({2, 4, 6, 8});
  const auto corner = [&](int row, int column) {
    return slice(slice(x, 1, row, 2, 2), 2, column, 3, 2);
  };
  EXPECT_EQ(nodes(layer_norm(join({corner(0, 0), corner(1, 0), corner(0, 1), corner(1, 1)}, 3))),
            "Reshape Gather Normalize mul add Reshape");
}

TEST_F(Optimizing, NestedConcatsMerge) {
  EXPECT_EQ(nodes(join({join({tokens(), tokens()}, 1), tokens()}, 1)), "Concat");
}

TEST_F(Optimizing, AGrowingListOfFeaturesExtendsOneConcat) {
  std::vector<Value> features = {tokens()};
  for (int i = 0; i < 3; ++i) features.push_back(linear(concat(features, 2), 4));
  nodes(concat(features, 2));
  for (const Node& node : optimized_.nodes) EXPECT_LE(node.inputs.size(), 2);
}

TEST_F(Optimizing, ARollIsAGather) {
  const Value x = tokens();
  EXPECT_EQ(nodes(join({slice(x, 1, 2, 3), slice(x, 1, 0, 2)}, 1)), "Gather");
}

TEST_F(Optimizing, AFlattenedProductGetsItsRankBack) {
  const Value x = relu(tokens());
  const Value y = reshape(linear(reshape(x, {batch_ * 5, 16}), 16), {batch_, 5, 16});
  EXPECT_EQ(nodes(gelu(y) + x), "relu MatMul add gelu add");
}

TEST_F(Optimizing, ProjectionsOfANormBecomeOneProduct) {
  const Value x = layer_norm(tokens());
  const auto project = [&] { return move_axis(reshape(linear(x, 16), {batch_, 5, 2, 8}), 2, 1); };
  const Value q = project() * 0.3;
  const Value p = softmax(matmul(q, move_axis(project(), 2, 3)), 3);
  EXPECT_EQ(nodes(matmul(p, project())),
            "Normalize MatMul add Slice Reshape Transpose Slice Reshape Slice Reshape Transpose "
            "Transpose Attention");
}

TEST_F(Optimizing, ANormThatIsAlsoAResidualKeepsItsScale) {
  const Value x = layer_norm(tokens());
  EXPECT_EQ(nodes(linear(x, 16) + x), "Normalize mul add MatMul add add");
}

TEST_F(Optimizing, SiblingConvolutionsShareTheirActivation) {
  const Value x = net_.normal({batch_, 6, 6, 4});
  const Value left = conv(clip(conv(x, 8), 0, 6), 5, {.size = 3});
  EXPECT_EQ(nodes(conv(clip(conv(x, 16), 0, 6), 5) + left),
            "Conv add relu min Slice Conv add Slice Conv add add");
}

TEST_F(Optimizing, OnlyTheTokenThatIsUsedIsComputed) {
  const Value x = tokens();
  EXPECT_EQ(nodes(slice(x + linear(gelu(linear(x, 32)), 16), 1, 0, 1)),
            "Slice MatMul add gelu MatMul add add");
}

TEST_F(Optimizing, ScalarsThatMayComputeAnIndexAreNotRegrouped) {
  EXPECT_EQ(nodes(apply(Function::floor, (tokens() / 3 * 7 + 0.5) - 0.25)),
            "div mul add sub floor");
}

TEST_F(Optimizing, AFoldedLayerNamesEveryNodeInIt) {
  net_.begin_origin({"conv", "Conv"});
  const Value y = planar_conv(image(), 4);
  net_.begin_origin({"norm", "BatchNormalization"});
  EXPECT_EQ(nodes(y * per_channel(y)), "Conv add Transpose");
  EXPECT_THAT(text(optimized_), ::testing::ContainsRegex("= Conv[^\n]*# conv and 1 more"));
}

TEST(Decomposing, AGroupNormReadsItsInputOnceForBothMomentsWhateverItsMean) {
  Network net;
  const Value x = map(Function::round, {net.normal({2, 5, 6, 3, 16}) * 4}) + 30000;
  net.output("y", net.add(Normalize{{1, 2, 4}, 1e-5, true}, {x}));
  const std::vector<Literal> inputs = net.draw_inputs({});
  const Graph graph = net.finish();
  const Graph spelled = passes::decompose(graph, [](const Op&, auto) { return false; });
  EXPECT_EQ(std::ranges::count_if(spelled.nodes, &Node::as<Reduce>), 1);
  EXPECT_EQ(difference(reference::evaluate(spelled, inputs)[0],
                       reference::evaluate(graph, inputs)[0], Precision::fp32),
            "");
}

TEST(Decomposing, LeavesOnlyWhatIsAccepted) {
  Network net;
  const Value x = net.normal({1, 2, 3, 4});
  const Value padded = net.add(Pad{{0, 0, 1, 0}, {0, 0, 0, 0}}, {x, scalar_like(x, 0)});
  net.output("y", layer_norm(net.add(Attention{1, true}, {x, padded, padded})));
  const std::string left = text(passes::decompose(net.finish(), [](const Op& op, auto /*types*/) {
    return std::holds_alternative<Softmax>(op);
  }));
  EXPECT_THAT(left, HasSubstr("Softmax"));
  for (const char* gone : {"Pad", "Attention", "Normalize"})
    EXPECT_THAT(left, Not(HasSubstr(gone)));
}

}  // namespace
}  // namespace stoker::testing
