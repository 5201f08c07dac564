"""trtexec and onnx2trt, as scripts call them and read them."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import DIGITS, PROGRAM, ROOT, noise, oracle, write_model

BIN = Path(PROGRAM).parent
QUICK = ("--duration=0", "--warmUp=0", "--noTF32")


def trtexec(*flags: str, status: int = 0) -> str:
    done = subprocess.run([BIN / "trtexec", *QUICK, *flags], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    verdict = "FAILED" if status else "PASSED"
    assert done.stdout.startswith("&&&& RUNNING TensorRT.trtexec [TensorRT v")
    assert done.stdout.splitlines()[-1].startswith(f"&&&& {verdict} TensorRT.trtexec")
    return done.stderr if status else done.stdout


def exported(*flags: str) -> np.ndarray:
    trtexec(*flags, "--exportOutput=output.json")
    (output,) = json.loads(Path("output.json").read_text())
    return np.reshape(output["values"], [int(n) for n in output["dimensions"].split("x")])


@pytest.fixture(autouse=True)
def _models(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for name, rows in (("open", "N"), ("fixed", "1")):
        graph = f"net (float[{rows}, 4] x, float[4, 3] w_a) => (float[{rows}, 3] y)"
        proto = onnx.load(write_model(Path(f"{name}.onnx"), graph + "{ y = MatMul(x, w_a) }"))
        proto.graph.input[0].name = proto.graph.node[0].input[0] = "in:0"
        onnx.save(proto, f"{name}.onnx")


def expected(x: np.ndarray) -> np.ndarray:
    return oracle(Path("open.onnx"), {"in:0": x})[0]


def test_the_lines_that_scripts_match() -> None:
    text = trtexec("--onnx=open.onnx", "--workspace=64", "--useCudaGraph", "--percentile=50,99")
    number = r"[0-9.e+-]+"
    fields = ("min", "max", "mean", "median", r"percentile\(50%\)", r"percentile\(99%\)")
    statistics = ", ".join(f"{field} = {number} ms" for field in fields)
    titles = ("Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency")
    for line in (
        f"Engine built in {number} sec.",
        f"Created engine with size: {number} MiB",
        "=== Performance summary ===",
        f"Throughput: {number} qps",
        *(f"{title}: {statistics}" for title in titles),
        f"Total Host Walltime: {number} s",
        f"Total GPU Compute Time: {number} s",
    ):
        assert re.search(rf"^\[\d\d/\d\d/\d{{4}}-\d\d:\d\d:\d\d\] \[I\] {line}$", text, re.M), line


def test_save_load_and_run() -> None:
    shapes = ("--minShapes='in:0':1x4", "--optShapes=in*:2x4", "--maxShapes=in:0:8x4")
    assert "Throughput" not in trtexec("--onnx=open.onnx", "--saveEngine=e", "--buildOnly", *shapes)
    assert exported("--loadEngine=e").shape == (2, 3)
    x = noise(5, 4)
    for saved in (x, x.astype(np.float64)):
        saved.tofile("x.raw")
        output = exported("--loadEngine=e", "--shapes=in:0:5x4", "--loadInputs=in:0:x.raw")
        np.testing.assert_allclose(output, expected(x), rtol=1e-4, atol=1e-5)
    assert "needs 32" in trtexec("--loadEngine=e", "--loadInputs=in:0:x.raw", status=1)
    assert "maximum" in trtexec("--loadEngine=e", "--shapes=in:0:9x4", status=1)


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("--onnx=open.onnx", 1),
        ("--onnx=open.onnx --batch=3", 3),
        ("--onnx=fixed.onnx --explicitBatch=1 --batch=2", 2),
        ("--onnx=open.onnx --shapes=in:0:1x4,in:0:20x4,in:0:100x4", 20),
        ("--onnx=open.onnx --explicitBatch=1 --batch=2 --shapes=in:0:1x4,in:0:20x4,in:0:100x4", 2),
        ("--onnx=open.onnx --minShapes=in:0:1x4 --maxShapes=in:0:6x4", 6),
        (
            "--onnx=open.onnx --optShapes=in:0:2x4 --profile=1 --optShapes=in:0:7x4 --useProfile=1",
            7,
        ),
    ],
)
def test_shapes_as_people_type_them(flags: str, rows: int) -> None:
    x = noise(rows, 4)
    x.tofile("x.raw")
    output = exported(*flags.split(), "--loadInputs=in:0:x.raw")
    np.testing.assert_allclose(output, expected(x), rtol=1e-4, atol=1e-5)


def test_the_numbers_of_a_shape_tensor_are_its_values() -> None:
    graph = "net (int64[2] size) => (int64[2] y) { y = Add(size, size) }"
    write_model(Path("sizes.onnx"), graph)
    assert exported("--onnx=sizes.onnx", "--optShapes=size:3x5").tolist() == [6, 10]


def test_formats_and_exports() -> None:
    trtexec(
        *("--onnx=fixed.onnx", "--inputIOFormats=fp16:chw", "--streams=2", "--iterations=3"),
        *("--exportTimes=times", "--exportProfile=profile", "--exportLayerInfo=layers"),
        *("--dumpRawBindingsToFile", "--timingCacheFile=cache"),
    )
    x = np.fromfile("in_0.input.1.4.Half.raw", np.float16).reshape(1, 4).astype(np.float32)
    y = np.fromfile("y.output.1.3.Float.raw", np.float32).reshape(1, 3)
    np.testing.assert_allclose(y, expected(x), rtol=1e-4, atol=1e-5)
    times, profile, layers = (
        json.loads(Path(f).read_text()) for f in ("times", "profile", "layers")
    )
    assert len(times) == 6
    assert times[0]["latencyMs"] == pytest.approx(
        times[0]["h2dMs"] + times[0]["computeMs"] + times[0]["d2hMs"]
    )
    assert profile[0] == {"count": 3}
    assert sum(layer["percentage"] for layer in profile[1:]) == pytest.approx(100)
    assert [layer["name"] for layer in profile[1:]] == [layer["Name"] for layer in layers["Layers"]]
    assert Path("cache").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--fast", "Unknown option: --fast"),
        ("--staticPlugins=a.so", "plugins"),
        ("--sparsity=force", "change the weights"),
        ("--useDLACore=0", "DLA"),
        ("--outputIOFormats=fp16:hwc8", "chw"),
        ("--loadEngine=a --saveEngine=b", "excludes"),
        ("--optShapes=in:0:1x4 --optShapes=in:0:2x4", "--profile"),
        ("--shapes=x:1x4", "no input 'x'. It has: 'in:0'"),
        ("--iterations=many", "--iterations"),
        ("--saveEngine", "needs a value"),
    ],
)
def test_refusals(flags: str, words: str) -> None:
    assert words in trtexec("--onnx=open.onnx", *flags.split(), status=1)


def test_onnx2trt_gives_a_fixed_model_a_batch() -> None:
    x = noise(2, 4)
    x.tofile("x.raw")
    subprocess.run([BIN / "onnx2trt", "fixed.onnx", "-o", "two", "-b", "2"], check=True)
    output = exported("--loadEngine=two", "--loadInputs=in:0:x.raw")
    np.testing.assert_allclose(output, expected(x), atol=1e-2)  # TF32 is on.
    subprocess.run([BIN / "onnx2trt", "fixed.onnx", "-o", "one"], check=True)
    assert "model fixes axis 0 at 1" in trtexec("--loadEngine=one", "--batch=2", status=1)


@pytest.mark.skipif(not (BIN / "tensorrt7").exists(), reason="no CUDA toolkit")
def test_the_examples_build_against_the_installed_files(device: str, tmp_path: Path) -> None:
    for component in ("runtime", "sdk"):
        install = ["cmake", "--install", str(BIN.parent), "--component", component]
        subprocess.run([*install, "--prefix", tmp_path], check=True)
    home = tmp_path / "lib" / "stoker" / "tensorrt"
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    cuda = Path(re.findall(r"CUDAToolkit_BIN_DIR:PATH=(.*)", cache)[0]).parent
    for version in (7, 10):
        source = ROOT / "examples" / "tensorrt" / f"version{version}.cc"
        compiler = f"c++ -std=c++14 -pedantic-errors -DNV_TENSORRT_MAJOR={version} -o example"
        paths = (
            f"-I{home}/include -I{cuda}/include -L{home}/lib -L{cuda}/lib64 -Wl,-rpath,{home}/lib"
        )
        libraries = "-lnvinfer -lnvonnxparser -lnvinfer_plugin -lcudart_static"
        subprocess.run([*compiler.split(), source, *paths.split(), *libraries.split()], check=True)
        if version == 7 or device == "cuda":
            files = (DIGITS / "model.onnx", DIGITS / "seven.npy")
            assert subprocess.check_output(["./example", *files]) == b"7\n"
    subprocess.run([home / "bin" / "trtexec", "--onnx=open.onnx", "--skipInference"], check=True)


def test_made_up_int8_ranges_reach_only_the_timing() -> None:
    graph = "net (float[4, 32] x, float[32, 8] w_a) => (float[4, 8] y) { y = MatMul(x, w_a) }"
    model, x = write_model(Path("wide.onnx"), graph), 100 * noise(4, 32)
    x.tofile("x.raw")
    (wanted,) = oracle(model, {"x": x})
    flags = ("--onnx=wide.onnx", "--int8", "--loadInputs=x:x.raw", "--saveEngine=saved")
    trtexec(*flags, "--exportLayerInfo=layers.json")
    assert "MatMul int8" in Path("layers.json").read_text()
    assert np.allclose(exported(*flags), wanted, atol=1)
    assert ", fp16" in trtexec("--loadEngine=saved")
    Path("cache").write_text("TRT-8601-EntropyCalibration2\nx: 40400000\n")
    assert np.linalg.norm(exported(*flags, "--calib=cache") - wanted) < 0.03 * np.linalg.norm(
        wanted
    )
    assert ", int8" in trtexec("--loadEngine=saved")
