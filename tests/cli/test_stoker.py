"""The `stoker` command: its flags, its files and its exit status."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    PROGRAM,
    assert_close,
    identity_model,
    noise,
    oracle,
    run,
    stoker,
    write_model,
)

DENSE = "net (float[N, 4] x, float[4, 3] w_a) => (float[N, 3] y) { p = MatMul(x, w_a) y = Relu(p) }"


@pytest.fixture
def model(tmp_path: Path) -> Path:
    return write_model(tmp_path / "model.onnx", DENSE)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(noise(2, 3, 4)),
        noise(2, 3, 4).astype(">f4"),
        noise(2, 3, 4).astype(np.float64),
        noise(2, 3, 4).astype(np.float16),
        noise(2, 0, 4),
    ],
    ids=["fortran", "big_endian", "float64", "float16", "empty"],
)
def test_npy_files_as_people_save_them(array: np.ndarray, tmp_path: Path) -> None:
    model = identity_model(tmp_path / "model.onnx", "float[A, B, C]")
    (output,) = run(model, {"x": array}, tmp_path)
    np.testing.assert_array_equal(output, array.astype(np.float32), strict=True)


def test_any_byte_but_zero_is_true_as_in_numpy(tmp_path: Path) -> None:
    model = identity_model(tmp_path / "model.onnx", "bool[3]")
    (output,) = run(model, {"x": np.array([0, 32, 1], np.uint8).view(bool)}, tmp_path)
    assert output.view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize("shape", ["2x3", "2X3", "2,3", "2, 3"])
def test_shapes_as_people_type_them(shape: str, tmp_path: Path) -> None:
    model = identity_model(tmp_path / "model.onnx", "float[A, B]")
    assert "2x3" in stoker("check", model, "--shape", f"x={shape}")


def test_paths_and_names_with_spaces_colons_quotes_and_accents(tmp_path: Path) -> None:
    name = 'l\'entrée "1": 0'
    folder = tmp_path / name
    folder.mkdir()
    path = identity_model(folder / f"{name}.onnx", "float[N]")
    proto = onnx.load(path)
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    onnx.save(proto, path)
    stoker("build", path, "-o", folder / name, "--shape", f"{name}=2")
    np.testing.assert_array_equal(run(folder / name, {name: noise(2)}, folder)[0], noise(2))


def test_samples_keep_a_large_tensor_wide(device: str, tmp_path: Path) -> None:
    graph = """g (float[N, 8] x, float[8, 8] w_a, float[8, 8] w_b) => (float[N, 8] y) {
        product = MatMul(x, w_a) hidden = Relu(product) y = MatMul(hidden, w_b) }"""
    model, x = write_model(tmp_path / "model.onnx", graph), 1e5 * noise(4, 8)
    np.save(tmp_path / "input_0.npy", x)
    command = ("build", model, "-o", tmp_path / "e", "--device", device, "--precision", "fp16")
    assert "32 bits" not in stoker(*command)
    assert "'hidden'" in stoker(*command, "--samples", tmp_path)
    outputs = run(tmp_path / "e", {"x": x}, tmp_path, "--device", device)
    assert_close(outputs, oracle(model, {"x": x}), 2e-3)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_npy_version_and_a_scalar(version: tuple[int, int], tmp_path: Path) -> None:
    model = identity_model(tmp_path / "model.onnx", "int64")
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.array(2**60 + 1), version)
    assert str(2**60 + 1) in stoker("run", model, "--input", tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (noise(2, 5), "fixes axis 1 at 4"),
        (noise(4), "[N, 4]"),
        (np.zeros((2, 4), np.int32), "must be float32"),
        (np.zeros((2, 4), np.complex64), "<c8"),
        (np.zeros(2, [("a", "f4")]), "records"),
    ],
)
def test_a_wrong_input_is_named(model: Path, array: np.ndarray, words: str, tmp_path: Path) -> None:
    np.save(tmp_path / "x.npy", array)
    assert words in stoker("run", model, "--input", f"x={tmp_path}/x.npy", status=1)


def test_integers_that_do_not_fit_are_refused(tmp_path: Path) -> None:
    model = identity_model(tmp_path / "model.onnx", "int32[1]")
    np.save(tmp_path / "x.npy", [2**40])
    assert "must be int32" in stoker("run", model, "--input", tmp_path / "x.npy", status=1)


def test_cut_files_and_wrong_names(model: Path, tmp_path: Path) -> None:
    file = tmp_path / "x.npy"
    np.save(file, noise(2, 4))
    assert "no input 'z'" in stoker("run", model, "--input", f"z={file}", status=1)
    assert "--input x=FILE" in stoker("run", model, status=1)
    os.truncate(file, file.stat().st_size - 1)
    assert "cut short" in stoker("run", model, "--input", file, status=1)


@pytest.mark.parametrize(
    "flags",
    [["--shape", "x=1xfour"], ["--shape", "x=1x4/2x4"], ["--precision", "fp8"], ["--nonsense"]],
)
def test_bad_usage(model: Path, flags: list[str]) -> None:
    assert flags[-1].removeprefix("x=") in stoker("bench", model, *flags, status=2)


def test_a_failed_build_harms_no_file(model: Path, tmp_path: Path) -> None:
    engine = tmp_path / "model.engine"
    stoker("build", model, "-o", engine)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    stoker("build", model, "-o", engine, "--shape", "x=1x5", status=1)
    assert "model itself" in stoker("build", model, "-o", model, status=1)
    assert "no folder" in stoker("build", model, "-o", tmp_path / "absent" / "a.engine", status=1)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_builds_at_once_and_then_identical(model: Path, device: str, tmp_path: Path) -> None:
    environment = os.environ | {"STOKER_CACHE": str(tmp_path / "cache")}
    engines = [tmp_path / f"{number}.engine" for number in range(3)]
    for _ in range(2):
        command = [PROGRAM, "build", model, "--device", device, "-o"]
        builds = [subprocess.Popen([*map(str, command), e], env=environment) for e in engines]
        assert [build.wait() for build in builds] == [0, 0, 0]
    assert len({engine.read_bytes() for engine in engines}) == 1


def test_an_engine_keeps_its_profiles(model: Path, device: str, tmp_path: Path) -> None:
    engine = tmp_path / "model.engine"
    shapes = ("--shape", "x=1x4/2x4/8x4", "--shape", "64,4")
    stoker("build", model, "-o", engine, "--device", device, *shapes)
    text = stoker("inspect", engine)
    for words in ("x: float32 [N, 4]", "x=1x4/2x4/8x4", "profile 1: x=64x4/64x4/64x4", "MatMul"):
        assert words in text
    inputs = {"x": noise(100, 4)}
    assert_close(run(engine, inputs, tmp_path, "--device", device), oracle(model, inputs), 1e-5)


def test_bench(model: Path, device: str, tmp_path: Path) -> None:
    flags = ("--shape", "x=5x4", "--contexts", 2, "--duration", 0, "--verify", 3, "--profile")
    stoker("bench", model, "--device", device, *flags, "--json", tmp_path / "bench.json")
    report = json.loads((tmp_path / "bench.json").read_text())
    assert (report["shapes"], report["runs"], report["identical"]) == ({"x": [5, 4]}, 20, True)
    assert 0 < report["min_us"] <= report["median_us"] <= report["p99_us"]
    assert {node for step in report["steps"] for node in step["nodes"]} == {"p", "y"}


def test_bench_makes_up_inputs_that_agree(tmp_path: Path) -> None:
    model = write_model(
        tmp_path / "model.onnx",
        """net (int64[N, L] ids, int64[N, L] mask, float[2, 3] w_table) => (float[N, L, 3] y) {
            kept = Mul(ids, mask)  y = Gather(w_table, kept) }""",
    )
    assert "ids 2x7, mask 2x7" in stoker("bench", model, "--shape", "ids=2x7", "--duration", 0)


def test_check(model: Path, device: str, tmp_path: Path) -> None:
    assert "against the reference" in stoker("check", model, "--device", device)
    for number, scale in enumerate([1, 1.5]):
        folder = tmp_path / f"test_data_set_{number}"
        folder.mkdir()
        x = noise(3 + number, 4)
        onnx.save_tensor(onnx.numpy_helper.from_array(x), folder / "input_0.pb")
        np.save(folder / "output_0.npy", oracle(model, {"x": x})[0] * scale)
    stoker("check", model, "--device", device, "--data", tmp_path / "test_data_set_0")
    stoker("check", model, "--data", tmp_path, "--json", tmp_path / "check.json", status=1)
    sets = json.loads((tmp_path / "check.json").read_text())["sets"]
    assert [s["outputs"][0]["error"] for s in sets] == pytest.approx([0, 1 / 3], abs=1e-5)

    np.save(folder / "output_0.npy", np.full((4, 3), np.nan))
    assert "error inf" in stoker("check", model, "--data", folder, "--tolerance", 1e9, status=1)
    np.save(folder / "output_0.npy", noise(3, 4))
    assert "should be 3x4" in stoker("check", model, "--data", folder, status=1)


def test_names_stay_text(tmp_path: Path) -> None:
    path = identity_model(tmp_path / "model.onnx", "float[2]")
    proto = onnx.load(path)
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name = "a=b:0"
    proto.graph.output[0].name = proto.graph.node[0].output[0] = "../{y}\x1b[2J"
    onnx.save(proto, path)
    np.save(tmp_path / "c=d.npy", noise(2))
    assert "../{y}\\x1b[2J" in stoker("run", path, "--input", f"{name}={tmp_path}/c=d.npy")
