"""ONNX files as people really have them, and what is mistaken for one."""

import contextlib
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import stoker
from support import noise, oracle, write_model

PRODUCT = "g (float[N, 4] x, float[4, 3] w_) => (float[N, 3] y) { a = MatMul(x, w_) y = Relu(a) }"


def build(path: Path, device: str = "cpu") -> stoker.Engine:
    return stoker.build(path, device=device)


def refusal(path: Path) -> str:
    with pytest.raises(stoker.Error) as error:
        build(path)
    assert str(path) in str(error.value)
    return str(error.value)


def checkpoint() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n", "Git LFS"),
        (b"ftrt" + bytes(60), "TensorRT plan"),
        (b"\x08\x01\x10\x01\x1a\x02ab", "UFF"),
        (checkpoint(), "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch checkpoint"),
        (b"<!DOCTYPE html><html></html>", "web page"),
        (b"\n\x03net\xa2\x06\x00", "caffemodel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(content: bytes, named: str, tmp_path: Path) -> None:
    (tmp_path / "m.onnx").write_bytes(content)
    assert named in refusal(tmp_path / "m.onnx")


def test_every_truncation_is_refused(tmp_path: Path) -> None:
    path = write_model(tmp_path / "m.onnx", PRODUCT)
    content = path.read_bytes()
    for size in range(1, len(content)):
        path.write_bytes(content[:size])
        assert "not a whole ONNX model" in refusal(path)


def test_damage_never_crashes(tmp_path: Path) -> None:
    graph = """g (float[N, 2, 5, 5] x, float[3, 2, 3, 3] w_) => (float[] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 1]>(x, w_)
        b = MaxPool<kernel_shape = [2, 2]>(a)
        s = Constant<value_ints = [0, -1]>()
        c = Reshape(b, s)
        y = Softmax<axis = 1>(c)
    }"""
    path = write_model(tmp_path / "m.onnx", graph)
    content = path.read_bytes()
    built = 0
    for place in range(len(content)):
        for mask in (0x01, 0x82):
            path.write_bytes(
                content[:place] + bytes([content[place] ^ mask]) + content[place + 1 :]
            )
            with contextlib.suppress(stoker.Error):
                build(path)
                built += 1
    assert 0 < built < 2 * len(content)


def test_all_unknown_operators_are_listed_at_once(tmp_path: Path) -> None:
    graph = """g (float[2] x, bool c) => (float[2] y) {
        [one] a = Frobnicate(x)
        [two] b = Frobnicate(a)
        y = If<then_branch = t () => (float[2] p) { [three] p = acme.Twirl(b) },
               else_branch = e () => (float[2] q) { q = Identity(b) }>(c)
    }"""
    message = refusal(write_model(tmp_path / "m.onnx", graph))
    assert "Frobnicate, in nodes 'one', 'two'" in message
    assert "acme.Twirl, in node 'three'" in message


@pytest.mark.parametrize(
    ("ports", "nodes", "cause"),
    [
        (
            "float[10] x",
            "s = Constant<value_ints = [3, 3]>() [n] y = Reshape(x, s)",
            "'n' (Reshape)",
        ),
        ("float[2] x", "[n] y = Add(x, z)", "'n' (Add): 'z' is no input"),
        ("float[2] x", "[n] y = Add(x)", "'n' (Add): input 1 is missing"),
        ("float[2] x", "a = Neg(y) y = Add(x, a)", "depends on its own output"),
        ("float[2] x", '[n] y = Gelu<approximate = "fast">(x)', "must be one of none, tanh"),
        ("float[] x", "y = Neg(x)", "input 'x': its number of axes is not stated"),
        ("string[2] x", "y = Identity(x)", "strings are not supported"),
        ("seq(float[2]) x", "y = ConcatFromSequence<axis = 0>(x)", "sequences"),
        ("float[2] x, int64[60000] a", "y = ReduceSum(x, a)", "60000 entries, and the limit is 12"),
        (f"float{[1] * 13} x", "y = Neg(x)", "the limit is 12"),
        (f"float{[2**30] * 2} x", "y = Neg(x)", "limit of 2^40"),
    ],
)
def test_errors_name_the_cause(ports: str, nodes: str, cause: str, tmp_path: Path) -> None:
    graph = f"g ({ports}) => (float[] y) {{ {nodes} }}"
    assert cause in refusal(write_model(tmp_path / "m.onnx", graph))


def test_a_later_opset_is_refused(tmp_path: Path) -> None:
    assert "opset 99" in refusal(write_model(tmp_path / "m.onnx", PRODUCT, 99))


def test_a_function_that_calls_itself_is_refused(tmp_path: Path) -> None:
    text = """<ir_version: 9, opset_import: ["": 18, "own": 1]>
    g (float[2] x) => (float[2] y) { y = own.F(x) }
    <domain: "own", opset_import: ["own": 1]> F (x) => (y) { y = own.F(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert "past the limit of 32" in refusal(tmp_path / "m.onnx")


def test_functions_that_multiply_are_refused(tmp_path: Path) -> None:
    """Each calls the next twice, which spells out to 2^30 nodes."""
    head = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    text = """<ir_version: 9, opset_import: ["": 18, "own": 1]>
    g (float[2] x) => (float[2] y) { y = own.F0(x) }"""
    for n in range(30):
        text += f"{head} F{n} (x) => (y) {{ a = own.F{n + 1}(x) y = own.F{n + 1}(a) }}"
    text += f"{head} F30 (x) => (y) {{ y = Identity(x) }}"
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert "past the limit of 1000000 nodes" in refusal(tmp_path / "m.onnx")


def test_an_edited_file_gives_the_same_result(tmp_path: Path) -> None:
    """Nodes out of order, weights listed as inputs and in a list, and -1 for an open axis."""
    clean = write_model(tmp_path / "clean.onnx", PRODUCT)
    model = onnx.load(clean)
    graph = model.graph
    graph.node.reverse()
    weights = onnx.numpy_helper.to_array(graph.initializer.pop())
    graph.initializer.append(onnx.helper.make_tensor("w_", 1, weights.shape, weights.ravel()))
    graph.input.append(onnx.helper.make_tensor_value_info("w_", 1, weights.shape))
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    onnx.save(model, tmp_path / "m.onnx")
    assert np.array_equal(build(tmp_path / "m.onnx")(noise(5, 4)), build(clean)(noise(5, 4)))


def test_axes_with_a_placeholder_for_a_name_may_differ(tmp_path: Path) -> None:
    path = write_model(tmp_path / "m.onnx", 'g (float["?", "?"] x) => (float[] y) { y = Neg(x) }')
    assert np.array_equal(build(path)(noise(2, 3)), -noise(2, 3))


def test_integers_keep_their_types(device: str, tmp_path: Path) -> None:
    graph = f"""g (uint8 a, int64 b, int64[N] c) => (uint8 x, int64 y, int64[?] z) {{
        hundred = Constant<value = uint8 {{100}}>() x = Add(a, hundred)
        one = Constant<value_int = 1>() y = Add(b, one)
        start = Constant<value_ints = [7]>() end = Constant<value_ints = [{2**63 - 1}]>()
        z = Slice(c, start, end)
    }}"""
    outputs = build(write_model(tmp_path / "m.onnx", graph), device)(200, 2**40, list(range(10)))
    assert [output.tolist() for output in outputs] == [44, 2**40 + 1, [7, 8, 9]]


class TestExternalData:
    @pytest.fixture
    def path(self, tmp_path: Path) -> Path:
        (tmp_path / "model").mkdir()
        path = write_model(tmp_path / "model" / "m.onnx", PRODUCT)
        model = onnx.load(path)
        onnx.save(model, path, save_as_external_data=True, location="m.data", size_threshold=0)
        return path

    def test_is_found_beside_the_model_or_by_a_link(self, path: Path, tmp_path: Path) -> None:
        (expected,) = oracle(path, {"x": noise(2, 4)})
        np.testing.assert_allclose(build(path)(noise(2, 4)), expected, atol=1e-6)
        for file in (path, path.with_suffix(".data")):
            file.symlink_to(file.rename(tmp_path / f"blob{file.suffix}"))
        np.testing.assert_allclose(build(path)(noise(2, 4)), expected, atol=1e-6)

    def test_missing_or_short(self, path: Path) -> None:
        data = path.with_suffix(".data")
        data.write_bytes(data.read_bytes()[:-1])
        assert "which has only 47" in refusal(path)
        data.unlink()
        assert str(data) in refusal(path)

    @pytest.mark.parametrize("form", ["../m.data", "a/../../m.data", "{}/m.data"])
    def test_stays_inside_the_folder(self, form: str, path: Path, tmp_path: Path) -> None:
        path.with_suffix(".data").rename(tmp_path / "m.data")
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = form.format(tmp_path)
        path.write_bytes(model.SerializeToString())
        assert "not inside the model's folder" in refusal(path)
