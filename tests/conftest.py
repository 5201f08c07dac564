import pytest

from bench.workshop import Gpu


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    if request.param == "cuda" and Gpu.first() is None:
        pytest.skip("no GPU")
    return request.param
