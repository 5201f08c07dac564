"""Triton's client against two replicas on two Ray nodes. `./dev test-cluster` runs this."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import serve
from ray.cluster_utils import Cluster
from tritonclient import http
from tritonclient.utils import InferenceServerException

import stoker
from stoker.serve import application
from support import DIGITS, ROOT, noise, oracle

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Ray's own.

CLIENTS = 32
IMAGES = noise(CLIENTS, 1, 32, 32)
ANSWERS = oracle(DIGITS / "model.onnx", {"image": IMAGES})[0]


@pytest.fixture(scope="module")
def engine(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray must have only loopback: use ./dev test-cluster")
    path = tmp_path_factory.mktemp("engines") / "digits.engine"
    stoker.build(DIGITS / "model.onnx", device="cpu").save(path)
    os.environ["PYTHONPATH"] = str(ROOT / "build" / "python")
    return path


@pytest.fixture(scope="module")
def two_nodes(engine: Path) -> Iterator[None]:
    cluster = Cluster()
    cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    cluster.add_node(num_cpus=1, object_store_memory=10**8)
    ray.init(cluster.address)
    serve.start(proxy_location="HeadOnly")  # The nodes share one address.
    yield
    serve.shutdown()
    ray.shutdown()
    cluster.shutdown()


def client(row: int, deadline: float) -> Counter[str]:
    """Sends its own image again and again. A wrong answer or a time-out raises."""
    outcomes: Counter[str] = Counter()
    image = http.InferInput("image", [1, 1, 32, 32], "FP32")
    image.set_data_from_numpy(IMAGES[row : row + 1])
    with http.InferenceServerClient("127.0.0.1:8000", network_timeout=30) as server:
        while time.monotonic() < deadline:
            try:
                answer = server.infer("digits", [image]).as_numpy("probabilities")
            except InferenceServerException:
                outcomes["refused"] += 1
            else:
                np.testing.assert_allclose(answer[0], ANSWERS[row], atol=1e-4)
                outcomes["right"] += 1
    return outcomes


def load(seconds: float, meanwhile: Callable[[], object] = list) -> Counter[str]:
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as threads:
        started = [threads.submit(client, row, deadline) for row in range(CLIENTS)]
        meanwhile()
        return sum((job.result() for job in started), Counter())


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def is_ready() -> bool:
    try:
        return http.InferenceServerClient("127.0.0.1:8000").is_model_ready("digits")
    except ConnectionError:
        return False


def running_replicas() -> dict[int, str]:
    """Their nodes, by process id."""
    details = ray.get(
        serve.context._get_global_client()._controller.get_serve_instance_details.remote()
    )
    replicas = details["applications"]["default"]["deployments"]["stoker"]["replicas"]
    return {each["pid"]: each["node_id"] for each in replicas if each["state"] == "RUNNING"}


def test_the_command_serves_on_loopback(engine: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores the signal.
    with subprocess.Popen([sys.executable, "-m", "stoker.serve", engine]) as server:
        try:
            wait_until(is_ready)
            assert client(0, time.monotonic() + 0.2).keys() == {"right"}
            listening = subprocess.check_output(["ss", "-Hltn", "sport = 8000"], text=True)
            assert listening.split()[3] == "127.0.0.1:8000"
        finally:
            server.send_signal(signal.SIGINT)
    assert not is_ready()


@pytest.mark.usefixtures("two_nodes")
@pytest.mark.parametrize("max_batch", [1, 32])
def test_clients_get_right_answers(engine: Path, max_batch: int) -> None:
    serve.run(application({"digits": engine}, replicas=2, max_batch=max_batch))
    assert len(set(running_replicas().values())) == 2
    load(1)
    outcomes = load(5)
    print(f"max_batch {max_batch}: {outcomes['right'] / 5:.0f} requests a second")
    assert outcomes.keys() == {"right"}


@pytest.mark.usefixtures("two_nodes")
def test_service_recovers_from_a_killed_replica(engine: Path) -> None:
    serve.run(application({"digits": engine}, replicas=2, max_batch=32))
    victim = next(iter(running_replicas()))

    def kill() -> None:
        time.sleep(1)
        os.kill(victim, signal.SIGKILL)

    print(f"With a replica killed: {dict(load(5, kill))}")
    wait_until(lambda: len(running_replicas().keys() - {victim}) == 2)
    assert load(2).keys() == {"right"}
