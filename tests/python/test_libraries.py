"""Arrays of other libraries. Each case is skipped where its library isn't installed."""

import numpy as np
import pytest

import stoker
from support import DIGITS, noise

X = noise(2, 1, 32, 32)


@pytest.fixture
def engine(device: str) -> stoker.Engine:
    return stoker.build(DIGITS / "model.onnx", device=device)


def test_torch(engine: stoker.Engine, device: str) -> None:
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).to(device)
    for same in x, x.mT.contiguous().mT, torch.nn.Parameter(x):
        y = engine(same)
        assert (type(y), y.device) == (torch.Tensor, x.device)
        assert y.stride() == (10, 1)
        np.testing.assert_array_equal(y.cpu().numpy(), engine(X))


def test_calls_that_are_alike_have_their_own_arrays(engine: stoker.Engine, device: str) -> None:
    torch = pytest.importorskip("torch")
    inputs = [X, -X, X[:1], X[1:], X.swapaxes(2, 3), X]
    outputs = [engine(torch.from_numpy(x).to(device)) for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        np.testing.assert_array_equal(y.cpu().numpy(), engine(x))
    with pytest.raises(stoker.Error, match="not int32"):
        engine(torch.from_numpy(X).to(device, torch.int32))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_work_joins_the_current_torch_stream(engine: stoker.Engine) -> None:
    torch = pytest.importorskip("torch")
    source = torch.from_numpy(X).cuda()
    engine(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros_like(source)
        torch.cuda._sleep(100_000_000)  # A run on any other stream would see the zeros.
        y = engine(x.copy_(source)).cpu()
    np.testing.assert_array_equal(y.numpy(), engine(X))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_cupy(engine: stoker.Engine) -> None:
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        for x in X, -X:
            np.testing.assert_array_equal(engine(cupy.asarray(x)).get(), engine(x))


def test_jax(engine: stoker.Engine, device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.device_put(X, jax.devices(device)[0])
    y = engine(x)
    assert isinstance(y, jax.Array)
    assert y.devices() == x.devices()
    np.testing.assert_array_equal(y, engine(X))
