#include "cuda/codegen/functor.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/overloaded.h"
#include "base/switches.h"

namespace stoker::cuda {
namespace {

using program::Affine;
using program::Buffer;
using program::Term;
using program::TermId;

bool has_fast_form(ir::Function function) {
  using enum ir::Function;
  return function == exp || function == sigmoid || function == silu || function == gelu ||
         function == gelu_tanh || function == rsqrt || function == relu;
}

/// By its bits, which also serves infinities and NaNs.
std::string literal_text(const ir::Literal& value) {
  if (value.type == DataType::float64) {
    return fmt::format("__longlong_as_double({:#x}ULL)", value.as<uint64_t>()[0]);
  }
  if (is_float(value.type)) {
    return fmt::format("__uint_as_float({:#x}U)",
                       std::bit_cast<uint32_t>(static_cast<float>(value.floats()[0])));
  }
  return fmt::format("{}({:#x}ULL)", value_name(value.type),
                     static_cast<uint64_t>(value.integers()[0]));
}

/// The size of a constant that varies only along a row and that the copy engine can fetch, or else
/// 0.
int64_t row_constant_bytes(const Site& site, const Shape& shape, const program::Load& load) {
  const Buffer& buffer = site.buffer(load.access);
  const Affine& index = load.access.index;
  const auto size = static_cast<int64_t>(size_of(buffer.type));
  const bool suits =
      buffer.kind == Buffer::Kind::constant && load.lookups.empty() && shape.back().is_constant() &&
      index.strides.back() == 1 && std::ranges::count(index.strides, Dim(0)) + 1 == shape.size() &&
      index.offset.is_multiple_of(16 / size) && shape.back().is_multiple_of(16 / size);
  return suits ? shape.back().value() * size : 0;
}

class FunctorWriter {
 public:
  FunctorWriter(KernelWriter& writer, Functor functor)
      : writer_(writer),
        runs_(std::move(functor.runs)),
        code_(program::coalesced(std::move(functor.expression), runs_)),
        width_(functor.width),
        is_paired_(functor.is_paired),
        is_gated_(functor.is_gated),
        rounded_to_(functor.rounded_to),
        result_(functor.result.value_or(code_.stores.empty()
                                            ? static_cast<TermId>(code_.terms.size() - 1)
                                            : code_.stores[0].term)) {}

  void write(std::string_view name) {
    const std::string coordinates = unravel();
    DataType given = DataType::float32;
    for (TermId id = 0; id < code_.terms.size(); ++id) {
      if (code_.terms[id].as<program::Anchored>() != nullptr) given = code_.terms[id].type;
      write_term(id);
    }
    for (const program::Store& store : code_.stores) write_store(store);
    check_rounding(result_, rounded_to_, "large_operand");
    const std::string_view value = value_name(code_.terms[result_].type);
    writer_.declare(fmt::format(
        "struct {name} {{\n"
        "  static constexpr int kWidth = {width};\n"
        "  using Value = {value};\n"
        "  using At = Pack<Index, {runs}>;\n"
        "  struct Fetched {{\n{fields}  }};\n"
        "  template <Loads kLoads = Loads::all>\n"
        "  static DEVICE Fetched fetch(const Params& p, At at, Fetched f = {{}}) {{\n"
        "{coordinates}{fetch}    return f;\n"
        "  }}\n"
        "  template <class Condition = Always>\n"
        "  static DEVICE auto apply(const Params& p, At at, const Fetched& f, Pack<{given}, "
        "{given_width}> given = {{}},\n"
        "                           Pack<float, 2> moments = {{}}, Condition is_real = {{}}) {{\n"
        "{coordinates}{apply}"
        "    Pack<Value, kWidth> result;\n"
        "    UNROLL for (int i = 0; i < kWidth; ++i) result[i] = {column} < count ? {result} : "
        "Value(0);\n"
        "    return result;\n"
        "  }}\n"
        "}};\n",
        fmt::arg("name", name), fmt::arg("column", column()), fmt::arg("width", width_),
        fmt::arg("value", value), fmt::arg("runs", runs_.size()), fmt::arg("fields", fields_),
        fmt::arg("coordinates", coordinates), fmt::arg("fetch", fetch_),
        fmt::arg("given", value_name(given)),
        fmt::arg("given_width", is_gated_ ? 2 * width_ : width_), fmt::arg("apply", apply_),
        fmt::arg("result", lane(result_))));
  }

 private:
  /// Declares the coordinates c0, c1, ..., and `count`, the lanes that are inside the row.
  std::string unravel() {
    std::string text = is_gated_ ? fmt::format("    at[{}] >>= 1;\n", runs_.size() - 1) : "";
    int first = 0;
    for (size_t run = 0; run < runs_.size(); first += runs_[run++]) {
      for (int axis = first + runs_[run] - 1; axis > first; --axis) {
        text += fmt::format("    const Index c{} = peel(at[{}], {});\n", axis, run,
                            writer_.divisor(code_.shape[axis]));
      }
      text += fmt::format("    const Index c{} = at[{}];\n", first, run);
    }
    if (!is_paired_ && code_.shape.back().is_multiple_of(width_))
      return text + "    constexpr Index count = kWidth;\n";
    return text + fmt::format("    const Index count = {} - c{};\n",
                              writer_.integer(code_.shape.back()), first - 1);
  }

  std::string offset(const Affine& index) {
    std::string text = "0";
    for (size_t axis = 0; axis < index.strides.size(); ++axis) {
      if (index.strides[axis] != 0)
        text += fmt::format(" + c{} * {}", axis, writer_.integer(index.strides[axis]));
    }
    return text;
  }

  std::string pointer(const program::Access& access) {
    const std::string start = writer_.address(access.buffer, access.index.offset);
    return fmt::format("{} + ({})", start, offset(access.index));
  }

  /// The elements to which a vector access must be aligned.
  int64_t alignment(const program::Access& access) const {
    return std::min<int64_t>(
        width_, 16 / static_cast<int64_t>(size_of(writer_.site().buffer(access).type)));
  }

  bool is_vector(const program::Access& access) const {
    return program::has_aligned_rows(code_.shape, access.index, alignment(access)) &&
           access.index.strides.back() == 1;
  }

  /// How many lanes in a row one access can take, where it can't take them all.
  int run_of(const program::Access& access) const {
    int run =
        dividing_width(code_.shape.back(), is_paired_ ? 2 : static_cast<int>(alignment(access)));
    while (run > 1 && !program::has_aligned_rows(code_.shape, access.index, run)) run /= 2;
    return run;
  }

  std::string_view lanes(bool is_vector) const {
    if (is_paired_) return "Lanes::paired";
    return is_vector ? "Lanes::vector" : "Lanes::adjacent";
  }

  /// Lane i's distance from the first.
  std::string column() const { return is_paired_ ? "lane_column<Lanes::paired>(i)" : "i"; }

  std::string lane(TermId id) const { return fmt::format("t{}{}", id, varies_[id] ? "[i]" : ""); }

  /// A term that is the same in all lanes is computed once.
  void define(TermId id, bool varies, const std::string& value) {
    varies_.push_back(varies);
    const std::string_view type = value_name(code_.terms[id].type);
    apply_ += varies ? fmt::format(
                           "    Pack<{0}, kWidth> t{1};\n    UNROLL for (int i = 0; i < kWidth; "
                           "++i) t{1}[i] = {2};\n",
                           type, id, value)
                     : fmt::format("    const {} t{} = {};\n", type, id, value);
  }

  void write_term(TermId id) {
    const Term& term = code_.terms[id];
    std::visit(
        Overloaded{[&](const program::Load& load) { write_load(id, load); },
                   [&](const program::Position& position) {
                     const Dim& stride = position.index.strides.back();
                     std::string value =
                         fmt::format("int64({})", writer_.integer(position.index.offset));
                     value += fmt::format(" + ({})", offset(position.index));
                     if (stride != 0)
                       value += fmt::format(" + {} * {}", column(), writer_.integer(stride));
                     define(id, stride != 0, value);
                   },
                   [&](const program::Immediate& immediate) {
                     define(id, false, literal_text(immediate.value));
                   },
                   [&](const program::Apply& apply) { write_apply(id, apply); },
                   [&](const program::Convert& convert) { write_convert(id, convert.operand); },
                   [&](const program::Anchored&) { define(id, true, "given[i]"); }},
        term.value);
  }

  bool is_fetched(TermId id) const {
    const auto* load = code_.terms[id].as<program::Load>();
    return load != nullptr && load->lookups.empty();
  }

  /// For a float32 that is `round(x)`, or that plus a zero point: a vector that rounds to the same
  /// byte.
  std::optional<std::string> as_rounded(TermId id) const {
    const auto operands_of = [&](TermId term, ir::Function function) {
      const auto* apply = code_.terms[term].as<program::Apply>();
      return apply != nullptr && apply->function == function ? &apply->operands : nullptr;
    };
    if (code_.terms[id].type != DataType::float32) return std::nullopt;
    if (const auto* x = operands_of(id, ir::Function::round)) return fmt::format("t{}", x->front());
    const auto* sum = operands_of(id, ir::Function::add);
    const auto* x = sum != nullptr ? operands_of(sum->front(), ir::Function::round) : nullptr;
    const auto* added = x != nullptr ? code_.terms[sum->back()].as<program::Immediate>() : nullptr;
    const double zero = added != nullptr ? added->value.floats()[0] : NAN;
    if (zero != std::clamp<double>(std::trunc(zero), INT8_MIN, UINT8_MAX)) return std::nullopt;
    return fmt::format("rounded_plus(t{}, {})", x->front(), lane(sum->back()));
  }

  void write_convert(TermId id, TermId operand) {
    const DataType type = code_.terms[id].type;
    if (const auto rounded =
            is_8_bit(type) && varies_[operand] ? as_rounded(operand) : std::nullopt) {
      varies_.push_back(true);
      apply_ +=
          fmt::format("    const auto t{} = quantized<{}>({});\n", id, name_of(type), *rounded);
      return;
    }
    if (is_8_bit(code_.terms[operand].type) && type == DataType::float32 && varies_[operand]) {
      varies_.push_back(true);
      const std::string bytes = is_fetched(operand)
                                    ? fmt::format("f.t{}", operand)
                                    : fmt::format("Raw<{}, kWidth>::from(t{})",
                                                  name_of(code_.terms[operand].type), operand);
      apply_ += fmt::format("    const auto t{} = {}.template as<float>();\n", id, bytes);
      return;
    }
    define(id, varies_[operand],
           fmt::format("to<{}>(to<{}>({}))", value_name(type), storage_name(type), lane(operand)));
  }

  void write_apply(TermId id, const program::Apply& apply) {
    const ir::FunctionInfo& info = ir::info(apply.function);
    const DataType type = code_.terms[apply.operands[0]].type;
    const bool is_narrow = is_half(type) || (type == DataType::float32 &&
                                             is_half(writer_.site().settings.activation_type()));
    std::string name = fmt::format("fast::{}", info.name);
    if (!is_narrow || !has_fast_form(apply.function)) {
      name = fmt::format("{}_{}", info.name, value_name(type));
      constexpr std::array kParameters = {"T a", "T a, T b", "T a, T b, bool c"};
      writer_.declare(
          fmt::format("template <class T = {}, class U = {}>\nDEVICE {} {}({}) {{ return {}; }}\n",
                      value_name(type), size_of(type) == 8 ? "uint64" : "uint32",
                      info.is_predicate ? "bool" : "T", name, kParameters[info.arity - 1],
                      is_float(type) ? info.float_formula : info.integer_formula));
    }
    std::vector<std::string> operands;
    for (const TermId operand : apply.operands) operands.push_back(lane(operand));
    const bool varies =
        std::ranges::any_of(apply.operands, [&](TermId operand) { return varies_[operand]; });
    define(id, varies, fmt::format("{}({})", name, fmt::join(operands, ", ")));
  }

  void write_load(TermId id, const program::Load& load) {
    const Buffer& buffer = writer_.site().buffer(load.access);
    if (buffer.kind == Buffer::Kind::internal) {
      const bool is_given = load.access.index.strides.back() != 0;
      const int64_t offset = load.access.index.offset.value();
      define(id, is_given,
             is_given ? fmt::format("given[{} + i]", offset) : fmt::format("moments[{}]", offset));
      return;
    }
    const std::string_view type = value_name(code_.terms[id].type);
    const Dim& stride = load.access.index.strides.back();
    const int64_t bytes = row_constant_bytes(writer_.site(), code_.shape, load);
    const std::optional<std::string> staged =
        bytes > 0 ? writer_.staged(load.access, bytes) : std::nullopt;
    std::string address = staged ? fmt::format("{} + ({})", *staged, offset(load.access.index))
                                 : pointer(load.access);
    bool vector = is_vector(load.access);
    bool scattered = false;
    for (const program::Load::Lookup& lookup : load.lookups) {
      const std::string extent = writer_.integer(lookup.extent);
      address += fmt::format(" + checked_index(p, {}, {}, is_real) * {}", lane(lookup.index),
                             extent, writer_.integer(lookup.stride));
      vector = vector && lookup.stride.is_multiple_of(alignment(load.access));
      scattered = scattered || varies_[lookup.index];
    }
    const std::string step = writer_.integer(stride);
    if (scattered) {
      define(id, true,
             fmt::format("{3} < count ? to<{0}>(*({1} + {3} * {2})) : {0}(0)", type, address, step,
                         column()));
      return;
    }

    const int width = stride != 0 ? width_ : 1;
    const std::string arguments =
        fmt::format("{}, {}, {}", address, step, width == 1 ? "Index(1)" : "count");
    const std::string manner =
        fmt::format("{}, {}", lanes(vector),
                    staged                                  ? "Origin::staged"
                    : buffer.kind == Buffer::Kind::constant ? "Origin::weights"
                                                            : "Origin::inputs");
    std::string raw = fmt::format("load<{}, {}>({})", width, manner, arguments);
    if (load.lookups.empty()) {
      raw = fmt::format("f.t{}", id);
      fields_ += fmt::format("    Raw<{}, {}> t{};\n", storage_name(buffer.type), width, id);
      fetch_ += fmt::format("    load_into<kLoads, {}>({}, {});\n", manner, raw, arguments);
    }
    varies_.push_back(stride != 0);
    apply_ += fmt::format("    const auto t{} = {}.template as<{}>(){};\n", id, raw, type,
                          stride != 0 ? "" : "[0]");
  }

  /// A term in every lane.
  std::string vector_of(TermId id) const {
    return fmt::format("{}(t{})", varies_[id] ? "" : "splat<kWidth>", id);
  }

  void write_store(const program::Store& store) {
    const Buffer& buffer = writer_.site().buffer(store.access);
    if (buffer.kind != Buffer::Kind::internal) {
      const std::string address = pointer(store.access);
      apply_ +=
          fmt::format("    store<{}, {}>({}, {}, count, {}, is_real);\n",
                      lanes(is_vector(store.access)), run_of(store.access), address,
                      writer_.integer(store.access.index.strides.back()), vector_of(store.term));
    }
    check_rounding(store.term, buffer.type, "large_result");
  }

  void check_rounding(TermId id, DataType type, std::string_view fault) {
    if (!can_overflow(id, type)) return;
    apply_ += fmt::format("    check_range<Fault::{}, {}>(p, count, {}, is_real);\n", fault,
                          lanes(false), vector_of(id));
  }

  /// Whether the engine, and not the model, rounds a term to FP16, and it may be too large.
  bool can_overflow(TermId id, DataType rounded_to) const {
    const Term& term = code_.terms[id];
    const auto* load = term.as<program::Load>();
    return rounded_to == DataType::float16 && term.type == DataType::float32 &&
           (load == nullptr || writer_.site().buffer(load->access).type != rounded_to) &&
           !debug_switch("no-overflow-check");
  }

  KernelWriter& writer_;
  std::vector<int> runs_;
  program::Expression code_;
  int width_;
  bool is_paired_, is_gated_;
  DataType rounded_to_;
  TermId result_;
  std::vector<bool> varies_;
  std::string fields_, fetch_, apply_;
};

}  // namespace

void write_functor(KernelWriter& writer, std::string_view name, Functor functor) {
  FunctorWriter(writer, std::move(functor)).write(name);
}

int64_t staged_bytes(const Site& site, const program::Expression& expression) {
  int64_t bytes = 0;
  for (const Term& term : expression.terms) {
    if (const auto* load = term.as<program::Load>())
      bytes += row_constant_bytes(site, expression.shape, *load);
  }
  return bytes;
}

int dividing_width(const Dim& extent, int limit) {
  while (!extent.is_multiple_of(limit)) limit /= 2;
  return limit;
}

int natural_width(const Site& site, const program::Expression& expression) {
  size_t smallest = 8;
  const auto consider = [&](const program::Access& access) {
    smallest = std::min(smallest, size_of(site.buffer(access).type));
  };
  for (const Term& term : expression.terms) {
    if (const auto* load = term.as<program::Load>()) consider(load->access);
  }
  for (const program::Store& store : expression.stores) consider(store.access);
  return static_cast<int>(16 / std::max<size_t>(smallest, 2));
}

}  // namespace stoker::cuda
