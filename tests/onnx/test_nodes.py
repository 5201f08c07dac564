"""ONNX's own node tests. Run as a script, it writes them to a folder for `onnx_cases`."""

import contextlib
import subprocess
import sys
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase as Case

import stoker

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PROGRAMS = ROOT / "build" / "bin"


def is_in_scope(case: Case) -> bool:
    """Not strings, training, image decoding, or sequences and optionals as inputs or outputs."""
    graph = case.model.graph
    types = [port.type for port in (*graph.input, *graph.output)]
    return not (
        any(t.tensor_type.elem_type in (0, onnx.TensorProto.STRING) for t in types)
        or any("training" in node.domain or node.op_type == "ImageDecoder" for node in graph.node)
        or "training" in case.name
    )


def write_cases(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in filter(is_in_scope, cases):
        place = folder / case.name.removeprefix("test_")
        place.mkdir(parents=True)
        onnx.save(case.model, place / "model.onnx")
        (place / "tolerance.txt").write_text(f"{case.rtol} {case.atol}")
        for role, tensors in zip(("input", "output"), case.data_sets[0], strict=True):
            for index, tensor in enumerate(tensors):
                if not isinstance(tensor, onnx.TensorProto):
                    tensor = onnx.numpy_helper.from_array(np.asarray(tensor))
                onnx.save_tensor(tensor, place / f"{role}_{index}.pb")


def expected_failures() -> Iterator[str]:
    lines = (HERE / "expected_failures.txt").read_text().splitlines()
    return (line for line in lines if line and not line.startswith("#"))


@pytest.fixture(scope="module")
def cases(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("nodes")
    write_cases(folder)
    return folder


def test_node_tests(cases: Path, device: str) -> None:
    printed = subprocess.check_output([PROGRAMS / "onnx_cases", device, cases], text=True)
    verdicts = dict(line.split(" ", 1) for line in printed.splitlines())
    failed = {name: verdict for name, verdict in verdicts.items() if verdict != "ok"}
    patterns = list(expected_failures())

    assert len(verdicts) >= 1500
    assert {n: v for n, v in failed.items() if not any(fnmatch(n, p) for p in patterns)} == {}
    assert [p for p in patterns if not any(fnmatch(name, p) for name in failed)] == []
    assert len(failed) <= 0.03 * len(verdicts)


def spoiled(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """Copies in which one input has another shape, or one attribute is missing or wrong."""

    def copy() -> onnx.ModelProto:
        return onnx.load_from_string(model.SerializeToString())

    for index in range(len(model.graph.input)):
        for shape in ([], [2], [0, 1], [2] * 5):
            axes = (other := copy()).graph.input[index].type.tensor_type.shape
            axes.ClearField("dim")
            for extent in shape:
                axes.dim.add(dim_value=extent)
            yield other
    for index in range(len(model.graph.node[0].attribute)):
        for values in ([], [0], [-7], [2**62]):
            attribute = (other := copy()).graph.node[0].attribute[index]
            attribute.ClearField("i")
            attribute.ints[:] = values
            yield other


def test_each_operator_survives_wrong_operands(cases: Path, tmp_path: Path) -> None:
    """It builds, or raises Error."""
    models = (onnx.load(path) for path in sorted(cases.glob("*/model.onnx")))
    by_operator = {m.graph.node[0].op_type: m for m in models if len(m.graph.node) == 1}
    assert len(by_operator) > 150
    for model in by_operator.values():
        for other in spoiled(model):
            onnx.save(other, tmp_path / "m.onnx")
            with contextlib.suppress(stoker.Error):
                stoker.build(tmp_path / "m.onnx", device="cpu")


def test_the_documented_operators_are_those_in_the_code() -> None:
    table = subprocess.check_output([PROGRAMS / "operator_list"], text=True)
    assert (ROOT / "docs" / "operators.md").read_text().endswith(table)


if __name__ == "__main__":
    write_cases(Path(sys.argv[1]))
