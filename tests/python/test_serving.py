"""A replica by itself, with no Ray and no socket. tests/cluster has the rest."""

import asyncio
import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from starlette.requests import Request
from starlette.responses import Response

import stoker
from stoker.serve.protocol import JSON_LENGTH
from stoker.serve.replica import Replica
from support import ROOT, write_model

SQUARES = """net (int64[N, K] x) => (int32[N, K] y) {
  table = Constant<value = int32[5] {0, 1, 4, 9, 16}>()
  y = Gather(table, x)
}"""
INFER = "/v2/models/squares/infer"


@pytest.fixture
def replica(tmp_path: Path) -> Replica:
    stoker.build(write_model(tmp_path / "model.onnx", SQUARES)).save(tmp_path / "engine")
    return Replica({"squares": str(tmp_path / "engine")}, "cpu", 1, 8, max_request_bytes=1000)


async def send(replica: Replica, path: str, header: object = None, binary: bytes = b"") -> Response:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()

    async def receive() -> dict[str, object]:
        return {"type": "http.request", "body": text + binary}

    headers = [(JSON_LENGTH.lower().encode(), str(len(text)).encode())]
    return await replica(Request({"type": "http", "path": path, "headers": headers}, receive))


def request(rows: list[list[float]], **changes: object) -> dict[str, object]:
    x = {"name": "x", "datatype": "INT64", "shape": [len(rows), len(rows[0])], "data": rows}
    return {"inputs": [x | changes]}


def test_metadata(replica: Replica) -> None:
    metadata = json.loads(asyncio.run(send(replica, "/v2/models/squares")).body)
    assert metadata["inputs"] == [{"name": "x", "datatype": "INT64", "shape": [-1, -1]}]
    assert asyncio.run(send(replica, "/v2/models/cubes/ready")).status_code == 404


def test_binary_tensors(replica: Replica) -> None:
    x = {"name": "x", "datatype": "INT64", "shape": [1, 2], "parameters": {"binary_data_size": 16}}
    header = {"inputs": [x], "parameters": {"binary_data_output": True}}
    response = asyncio.run(send(replica, INFER, header, np.array([3, 4]).tobytes()))
    binary = response.body[int(response.headers[JSON_LENGTH]) :]
    assert np.frombuffer(binary, np.int32).tolist() == [9, 16]
    assert asyncio.run(send(replica, INFER, header, bytes(8))).status_code == 400
    assert asyncio.run(send(replica, INFER, header, bytes(24))).status_code == 400
    assert asyncio.run(send(replica, INFER, header, bytes(1000))).status_code == 413


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{", "JSON"),
        ([], "inputs"),
        (request([[1]], name="z"), "needs the inputs"),
        (request([[1]], datatype="FP32"), "must be INT64"),
        (request([[1]], shape=[-1, -1]), "must be [-1, -1]"),
        (request([[1]], shape=[2, 2]), "1 values"),
        (request([[1.5]]), "no array of int64"),
        (request([[1], [1, 2]]), "no array of int64"),
        (request([[7]]), "index"),
        (request([[1]]) | {"outputs": [{"name": "z"}]}, "no 'z'"),
    ],
)
def test_a_bad_request_gets_its_cause(replica: Replica, header: object, cause: str) -> None:
    response = asyncio.run(send(replica, INFER, header))
    assert response.status_code == 400
    assert cause in json.loads(response.body)["error"]


def test_requests_share_batches_and_a_bad_one_fails_alone(replica: Replica) -> None:
    inputs = [[[i % 5] * (1 + i % 2)] * (1 + i % 3) for i in range(60)]
    inputs[30] = [[99]]

    async def send_all() -> list[Response]:
        return await asyncio.gather(*(send(replica, INFER, request(rows)) for rows in inputs))

    for rows, response in zip(inputs, asyncio.run(send_all()), strict=True):
        if rows == [[99]]:
            assert response.status_code == 400
        else:
            assert (
                json.loads(response.body)["outputs"][0]["data"] == np.square(rows).ravel().tolist()
            )
    assert replica.models["squares"].runs < replica.models["squares"].requests == 59


def serve_through_a_fault(folder: Path, is_fake: bool) -> None:
    engine = stoker.build(write_model(folder / "model.onnx", SQUARES), self_check=False)
    engine.save(folder / "engine")
    replica = Replica({"squares": str(folder / "engine")}, "cuda", 1, 1, max_request_bytes=1000)
    for header in request([[1]]), request([[1]], datatype="FP32"), request([[1]]):
        print(asyncio.run(send(replica, INFER, header)).status_code, flush=True)
    if is_fake:
        ctypes.CDLL("libcuda.so.1").stoker_fake_kernel_fault()
    else:
        import torch

        with pytest.raises(RuntimeError, match="assert"):
            torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")].item()
    print(asyncio.run(send(replica, INFER, request([[1]]))).status_code)


@pytest.mark.parametrize(
    ("driver", "device"), [("fake", "cpu"), ("real", "cuda")], indirect=["device"]
)
def test_a_replica_exits_when_its_gpu_has_faulted(driver: str, device: str, tmp_path: Path) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    if driver == "fake":
        folder = str(ROOT / "build" / "tests" / "fake_driver")
        environment.update(LD_LIBRARY_PATH=folder, STOKER_NVRTC="libcuda.so.1", STOKER_CACHE="")
    else:
        pytest.importorskip("torch")
    command = [sys.executable, __file__, tmp_path, driver]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.stdout.split(), done.returncode) == (["200", "400", "200"], 1), done.stderr
    assert "The device is unusable" in done.stderr


if __name__ == "__main__":
    serve_through_a_fault(Path(sys.argv[1]), sys.argv[2] == "fake")
