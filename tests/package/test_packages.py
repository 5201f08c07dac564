"""The README's examples, outside the checkout. `./dev test-package` makes dist/ and runs this.

The cases that clone the repository see its last commit, and compile all of it.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import DIGITS, ROOT, code_blocks

README = ROOT / "README.md"
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(User LANGUAGES CXX)
{}
add_executable(user main.cc)
target_link_libraries(user PRIVATE Stoker::stoker)
add_executable(old_user old.cc)
target_link_libraries(old_user PRIVATE Stoker::nvinfer)
"""
OLD = "#include <NvInfer.h>\nint main() { return getInferLibVersion() > 0 ? 0 : 1; }"
FETCH = f"""
include(FetchContent)
FetchContent_Declare(Stoker GIT_REPOSITORY {ROOT.as_uri()} GIT_TAG HEAD)
FetchContent_MakeAvailable(Stoker)
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(DIGITS, tmp_path / "examples" / "digits")
    monkeypatch.chdir(tmp_path)


def shell(*command: object) -> str:
    return subprocess.check_output([str(part) for part in command], text=True)


def the_one(pattern: str) -> Path:
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def assert_self_contained(program: Path) -> None:
    """Only the C and C++ run-time libraries may come from the system."""
    for line in shell("ldd", program).splitlines():
        if "=>" in line and str(Path.cwd()) not in line:
            assert line.split(".so")[0].strip() in ("libc", "libm", "libgcc_s", "libstdc++")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_python(source: str) -> None:
    shell(os.environ.get("WHEEL_PYTHON", sys.executable), "-m", "venv", "venv")
    shell(
        "venv/bin/pip", "install", the_one("*.whl") if source == "wheel" else f"git+{ROOT.as_uri()}"
    )
    assert shell("venv/bin/python", "-c", code_blocks(README, "python")[0]) == "7\n"
    assert "probabilities" in shell("venv/bin/stoker", "inspect", "examples/digits/model.onnx")
    assert_self_contained(next(Path.cwd().glob("venv/lib/*/site-packages/stoker/bin/stoker")))


def test_the_wheel_is_small() -> None:
    assert the_one("*.whl").stat().st_size < 30e6


@pytest.mark.parametrize("source", ["archive", "git"])
def test_cmake(source: str) -> None:
    Path("main.cc").write_text(code_blocks(README, "cpp")[0])
    Path("old.cc").write_text(OLD)
    finding = "find_package(Stoker REQUIRED)" if source == "archive" else FETCH
    Path("CMakeLists.txt").write_text(PROJECT.format(finding))
    Path("prefix").mkdir()
    if source == "archive":
        shell("tar", "-xf", the_one("*.tar.gz"), "-C", "prefix", "--strip-components=1")
        assert_self_contained(Path("prefix/bin/stoker").absolute())
    shell("cmake", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={Path('prefix').absolute()}")
    shell("cmake", "--build", "out", "--target", "user", "old_user", "--parallel", os.cpu_count())
    assert shell("out/user") == "7\n"
    shell("out/old_user")
