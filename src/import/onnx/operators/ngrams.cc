#include "import/onnx/operators.h"
#include "import/selection.h"

namespace stoker::import::onnx {
namespace {

/// How often each of `grams` [G, length] occurs in each row of `x` [B, T], with its items `step`
/// apart. Gives [B, G].
Value occurrences(Value x, Value grams, int64_t step) {
  const int64_t length = grams.dim(1).value();
  const Value starts = iota(x.builder(), ir::max(x.dim(1) - (length - 1) * step, 0));
  const Value windows = gather(x, unsqueeze(starts, 1) + iota(x.builder(), length) * Dim(step), 1);
  const Value agreed = sum(as_index(equal(unsqueeze(windows, 2), grams)), {3});
  return reshape(sum(as_float(equal(agreed, Dim(length))), {1}), {x.dim(0), grams.dim(0)});
}

Value tf_idf_vectorizer(const Node& n) {
  const Value x = as_index(n[0].rank() == 1 ? unsqueeze(n[0], 0) : n.ranked(0, 2));
  const Value pool = n.required_setting("pool_int64s", 1);
  const int64_t most_skipped = n.integer("max_skip_count");
  if (most_skipped > 256) fail("max_skip_count is {}, and the limit is 256", most_skipped);
  Integers starts = n.integers("ngram_counts");
  starts.push_back(pool.dim(0).value());

  Values counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Dim items = Dim(starts[length]) - starts[length - 1];
    const Value grams =
        reshape(slice(pool, 0, starts[length - 1], items), {floor_div(items, length), length});
    counts.push_back(filled(as_float(x), 0, {x.dim(0), grams.dim(0)}));
    if (length < n.integer("min_gram_length") || length > n.integer("max_gram_length")) continue;
    for (int64_t skipped = 0; skipped <= (length > 1 ? most_skipped : 0); ++skipped) {
      counts.back() = counts.back() + occurrences(x, grams, skipped + 1);
    }
  }
  const Value places = n.required_setting("ngram_indexes", 1);
  const Dim width = extent_of(reduce(Combine::max, places, {0}) + 1.0);
  Value y = swap_last(scatter(Combine::sum, swap_last(concat(counts, 1)), places, width));
  const std::string_view mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = minimum(y, 1.0);
  if (mode != "TF" && !n.reals("weights").empty()) y = y * n.setting("weights", 1);
  return n[0].rank() == 1 ? squeeze(y, 0) : y;
}

constexpr Operator kOperators[] = {
    {"TfIdfVectorizer", tf_idf_vectorizer},
};

}  // namespace

constexpr Family kNgrams{"Counting n-grams of integers", kOperators};

}  // namespace stoker::import::onnx
