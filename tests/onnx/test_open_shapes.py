"""What the node tests leave out: open shapes, older opsets and control flow, against ONNX Runtime.

Each case builds one engine and runs it at several sizes.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import stoker
from support import noise, write_model

IMAGE = "float[N, 4, H, W] x"
SERIES = "float[H, N, 4] x"
ROWS = "float[N, W] x"
SIZES = [{"N": 1, "H": 7, "W": 8}, {"N": 3, "H": 12, "W": 5}, {"N": 2, "H": 6, "W": 11}]


def ints(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints = {list(values)}>()"


def integer(name: str, value: int) -> str:
    return f"{name} = Constant<value_int = {value}>()"


def real(name: str, value: float) -> str:
    return f"{name} = Constant<value = float {{{value}}}>()"


def scales(*values: float) -> str:
    return f"s = Constant<value = float[4] {{1, 1, {values[0]}, {values[1]}}}>()"


TRUE = "yes = Constant<value = bool {1}>()"
POSITIVE = f"{real('zero', 0)} positive = Greater(x, zero)"

# By name: the opset, the inputs, and nodes that write the float tensor y.
CASES = {
    "conv_same_strided": (
        18,
        f"{IMAGE}, float[6, 2, 3, 2] w_",
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3], group = 2>(x, w_)',
    ),
    "conv_transpose_grouped": (
        18,
        f"{IMAGE}, float[4, 3, 3, 3] w_",
        """y = ConvTranspose<strides = [2, 3], pads = [3, 0, 1, 4], output_padding = [1, 0],
                             dilations = [1, 2], group = 2>(x, w_)""",
    ),
    "partial_windows": (
        18,
        IMAGE,
        """a = MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 1, 1, 1],
                       ceil_mode = 1>(x)
        y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1,
                        count_include_pad = 1>(a)""",
    ),
    "unpool": (
        18,
        IMAGE,
        """a, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        s = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(a, i, s)""",
    ),
    "lrn": (18, IMAGE, "y = LRN<size = 3, alpha = 0.5>(x)"),
    "resize_by_a_fraction": (
        18,
        IMAGE,
        f'{scales(0.7, 1.3)} y = Resize<mode = "linear">(x, "", s)',
    ),
    "resize_cubic": (18, IMAGE, f'{scales(2, 1.5)} y = Resize<mode = "cubic">(x, "", s)'),
    "resize_nearest": (18, IMAGE, f'{scales(3, 0.5)} y = Resize(x, "", s)'),
    "resize_opset_10": (10, IMAGE, f"{scales(2, 0.6)} y = Resize(x, s)"),
    "upsample_opset_7": (
        7,
        IMAGE,
        'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]>(x)',
    ),
    "attributes_of_opset_9": (
        9,
        IMAGE,
        """a = Slice<starts = [1, -4], ends = [1000, -1], axes = [2, 3]>(x)
        b = Pad<pads = [0, 0, 2, 1, 0, 0, 1, 2], mode = "reflect">(a)
        c = Clip<min = -0.5, max = 1.0>(b)
        d = Softmax<axis = 2>(c)
        y, i = TopK<k = 2>(d)""",
    ),
    "slice_backwards": (
        18,
        ROWS,
        f"{ints('a', -2)} {ints('b', -100)} {ints('c', 1)} y = Slice(x, a, b, c, a)",
    ),
    "expand_an_axis_that_may_be_1": (
        18,
        f"{ROWS}, float[1, W] z",
        f"s = Shape(x) e = Expand(z, s) {ints('t', 2, 1, 1)} y = Expand(e, t)",
    ),
    "einsum": (18, f"{IMAGE}, float[N, W, 3] z", 'y = Einsum<equation = "bchw,bwk->kcb">(x, z)'),
    "nonzero_and_back": (
        18,
        ROWS,
        f"""{POSITIVE} i = NonZero(positive) t = Transpose(i) v = GatherND(x, t)
        {integer("axis", 0)} c = CumSum(v, axis) y = ScatterND(x, t, c)""",
    ),
    "top_k_of_a_count": (
        18,
        ROWS,
        f"""{POSITIVE} f = Cast<to = 7>(positive) {ints("one", 1)} s = ReduceSum(f, one)
        m = ReduceMin<keepdims = 0>(s) k = Reshape(m, one) y, i = TopK<largest = 0>(x, k)""",
    ),
    "unique": (18, ROWS, "r = Round(x) u, f, i, c = Unique<sorted = 0>(r) y = Gather(u, i)"),
    "roi_align_adaptive": (
        18,
        IMAGE,
        f"""r = Constant<value = float[2, 4] {{0.5, 1, 4.2, 5.5, -1, 2, 9, 2.5}}>()
        {ints("b", 0, 0)} y = RoiAlign<output_height = 2, output_width = 3>(x, r, b)""",
    ),
    "max_roi_pool": (
        18,
        IMAGE,
        """r = Constant<value = float[2, 5] {0, 0.6, 1, 4.2, 5, 0, 2, 2, 30, 3}>()
        y = MaxRoiPool<pooled_shape = [2, 3]>(x, r)""",
    ),
    "grid_sample": (
        20,
        f"{IMAGE}, float[N, 3, H, 2] z",
        'y = GridSample<mode = "cubic", padding_mode = "reflection">(x, z)',
    ),
    "lstm_with_lengths": (
        18,
        f"{SERIES}, float[N] z, float[2, 12, 4] w_x, float[2, 12, 3] w_h, float[2, 24] w_b",
        f"""a = Abs(z) {real("two", 2)} m = Mul(a, two) c = Ceil(m) n = Cast<to = 6>(c)
        all, h, last = LSTM<hidden_size = 3, direction = "bidirectional">(x, w_x, w_h, w_b, n)
        y = Add(all, last)""",
    ),
    "gru_both_ways": (
        18,
        f"{SERIES}, float[2, 9, 4] w_x, float[2, 9, 3] w_h, float[2, 18] w_b",
        """all, last = GRU<hidden_size = 3, direction = "bidirectional",
                           linear_before_reset = 1>(x, w_x, w_h, w_b)
        y = Add(all, last)""",
    ),
    "gru_backwards": (
        18,
        f"{SERIES}, float[1, 9, 4] w_x, float[1, 9, 3] w_h, float[1, 18] w_b",
        """y = GRU<hidden_size = 3, direction = "reverse", linear_before_reset = 1, clip = 0.8,
                   activations = ["HardSigmoid", "Softsign"], activation_alpha = [0.3],
                   activation_beta = [0.4]>(x, w_x, w_h, w_b)""",
    ),
    "if_on_data_with_other_shapes": (
        18,
        ROWS,
        f"""t = ReduceSum<keepdims = 0>(x) {real("zero", 0)} c = Greater(t, zero) e = Exp(x)
        r = If<then_branch = a () => (float[?, ?] p) {{ p = Concat<axis = 1>(e, x) }},
               else_branch = b () => (float[?, ?] q) {{ q = Transpose(e) }}>(c)
        y = Softmax(r)""",
    ),
    "if_on_a_shape_with_other_ranks": (
        18,
        ROWS,
        f"""n = Shape<end = 1>(x) {ints("one", 1)} {ints("first", 0)} c = Equal(n, one)
        r = If<then_branch = a () => (float[] p) {{ p = Squeeze(x, first) }},
               else_branch = b () => (float[] q) {{ q = Identity(x) }}>(c)
        s = Softmax<axis = 0>(r) {ints("all", -1)} y = Reshape(s, all)""",
    ),
    "loop_whose_state_grows": (
        18,
        ROWS,
        f"""n = Size(x) {ints("one", 1)} {TRUE}
        y = Loop<body = b (int64 i, bool c, float[?, ?] s) => (bool d, float[?, ?] t) {{
            m = ReduceMean(s, one) t = Concat<axis = 1>(s, m)
            k = Size(t) {integer("most", 24)} d = Less(k, most)
        }}>(n, yes, x)""",
    ),
    "nested_loops": (
        18,
        ROWS,
        f"""s = Shape(x) {integer("first", 0)} n = Gather(s, first) {TRUE}
        y = Loop<body = outer (int64 i, bool c) => (bool d, float[?] t) {{
            d = Identity(c) row = Gather(x, i)
            last, steps = Loop<body = inner (int64 j, bool e, float[?] u)
                                  => (bool f, float[?] v, float[?] w) {{
                f = Identity(e) v = Cos(u) w = Add(v, row)
            }}>(n, yes, row)
            {ints("zero", 0)} total = ReduceSum<keepdims = 0>(steps, zero) t = Mul(total, last)
        }}>(n, yes)""",
    ),
    "scan": (
        18,
        f"{SERIES}, float[N, 4] z",
        """last, y = Scan<num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
            body = b (float[?, 4] s, float[?, 4] e) => (float[?, 4] t, float[?, 4] o) {
                t = Add(s, e) o = Tanh(t)
            }>(z, x)""",
    ),
    "sequence_of_open_length": (
        18,
        IMAGE,
        f"""{integer("size", 3)} {ints("one", 1)} {ints("axis", 2)} {ints("zero", 0)} {TRUE}
        parts = SplitToSequence<axis = 2>(x, size) n = SequenceLength(parts) e = SequenceEmpty()
        cut = Loop<body = b (int64 i, bool c, seq(float[]) p) => (bool d, seq(float[]) q) {{
            d = Identity(c) part = SequenceAt(parts, i) u = Unsqueeze(i, zero) end = Add(u, one)
            head = Slice(part, zero, end, axis) q = SequenceInsert(p, head)
        }}>(n, yes, e)
        y = ConcatFromSequence<axis = -2>(cut)""",
    ),
    "sequence_stacked_again": (
        18,
        IMAGE,
        """s = SplitToSequence<axis = 3, keepdims = 0>(x)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(s)""",
    ),
    "sequences": (
        18,
        IMAGE,
        f"""s = SplitToSequence<axis = 1>(x) {integer("one", 1)} {integer("back", -2)} {TRUE}
        e = SequenceErase(s, one) a = SequenceAt(e, back) n = SequenceLength(e)
        grown = Loop<body = b (int64 i, bool c, seq(float[]) p) => (bool d, seq(float[]) q) {{
            d = Identity(c) f = Cast<to = 1>(i) m = Mul(a, f) q = SequenceInsert(p, m, one)
        }}>(n, yes, e)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(grown)""",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name: str, device: str, tmp_path: Path) -> None:
    opset, inputs, nodes = CASES[name]
    path = write_model(tmp_path / "m.onnx", f"g ({inputs}) => (float[] y) {{ {nodes} }}", opset)
    engine = stoker.build(path, device=device)
    session = onnxruntime.InferenceSession(path)
    for sizes in SIZES:
        feed = {p.name: noise(*(sizes.get(a) or int(a) for a in p.axes)) for p in engine.inputs}
        expected = session.run(None, feed)[0]
        np.testing.assert_allclose(engine(**feed), expected, rtol=1e-4, atol=1e-5, strict=True)


def test_local_functions_take_their_callers_attributes(device: str, tmp_path: Path) -> None:
    text = """<ir_version: 9, opset_import: ["": 18, "own": 1]>
    g (float[N] x) => (float[N] y) { a = own.Twice<slope = 0.5>(x) y = own.Leak(a) }
    <domain: "own", opset_import: ["": 18, "own": 1]>
    Twice <slope> (x) => (y) {
        a = own.Leak<s: float = @slope>(x) y = own.Leak<s: float = @slope>(a)
    }
    <domain: "own", opset_import: ["": 18]>
    Leak <s: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @s>(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert stoker.build(tmp_path / "m.onnx", device=device)([-16.0, 3.0]).tolist() == [-1, 3]


def test_a_loop_tests_its_condition_before_each_trip(device: str, tmp_path: Path) -> None:
    below = "{0}t = ReduceSum<keepdims = 0>({1}) {0} = Less({0}t, ten)"
    graph = f"""g (float[2] x) => (float[2] y, int64[?] trips) {{
        {real("ten", 10)} {real("one", 1)} {below.format("go", "x")}
        y, trips = Loop<body = b (int64 i, bool c, float[2] s) => (bool d, float[2] n, int64 j) {{
            n = Add(s, one) {below.format("d", "n")} j = Identity(i)
        }}>("", go, x)
    }}"""
    engine = stoker.build(write_model(tmp_path / "m.onnx", graph), device=device)
    assert engine.output_shapes([[2]]) == [(2,), (-1,)]
    for start, end, count in [([2.2, 3.3], [5.2, 6.3], 3), ([6.0, 6.0], [6, 6], 0)]:
        y, trips = engine(start)
        np.testing.assert_allclose(y, end, rtol=1e-6)
        assert trips.tolist() == list(range(count))


def test_a_failed_run_names_the_node_and_harms_nothing(device: str, tmp_path: Path) -> None:
    graph = "g (float[N] x, int64[2] s) => (float[?, ?] y) { [fold] y = Reshape(x, s) }"
    engine = stoker.build(write_model(tmp_path / "m.onnx", graph), device=device)
    for shape, cause in [([3, 3], "number of elements"), ([-5, 2], "a size is -5")]:
        with pytest.raises(stoker.Error, match=f"{cause} at Reshape node 'fold'"):
            engine(noise(10), shape)
    assert np.array_equal(engine(noise(10), [-1, 2]), noise(10).reshape(5, 2))


@pytest.mark.parametrize(
    "node",
    ["GatherElements(x, i)", "GatherND(x, i)", "ScatterElements(x, i, u)", "ScatterND(x, i, v)"],
)
def test_an_index_out_of_range_is_reported(node: str, device: str, tmp_path: Path) -> None:
    ports = "float[2, 3] x, int64[1, 2] i, float[1, 2] u, float[1] v"
    graph = f"g ({ports}) => (float[] y) {{ y = {node} }}"
    engine = stoker.build(write_model(tmp_path / "m.onnx", graph), device=device)
    for bad in ([[0, 3]], [[-3, 0]]):
        with pytest.raises(stoker.Error, match="index"):
            engine(noise(2, 3), bad, noise(1, 2), noise(1))


def test_random_numbers_have_their_distribution(device: str, tmp_path: Path) -> None:
    graph = """g (float[N] p) => (float[N] a, float[N] b, float[N] c, int32[1, 9999] d) {
        a = RandomNormalLike<mean = 1.0, scale = 2.0>(p)
        b = RandomUniformLike<low = -1.0, high = 3.0>(p)
        c = Bernoulli(p)
        logits = Constant<value = float[1, 2] {0, 1.0986}>()
        d = Multinomial<sample_size = 9999>(logits)
    }"""
    engine = stoker.build(write_model(tmp_path / "m.onnx", graph), device=device)
    a, b, c, d = engine(np.full(40000, 0.3, np.float32))
    measured = [a.mean(), a.std(), b.mean(), b.min(), b.max(), c.mean(), d.mean()]
    np.testing.assert_allclose(measured, [1, 2, 1, -1, 3, 0.3, 0.75], atol=0.03)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.03
