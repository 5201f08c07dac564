"""Each page's examples, in order, in a folder that holds only the demo's files."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import DIGITS, PROGRAM, ROOT, code_blocks

README = ROOT / "README.md"
BUILD = ROOT / "build"


def pages_with(language: str) -> list[object]:
    """Examples that name no file of the demo are sketches, which can't run."""
    found = []
    for page in [README, *sorted(ROOT.glob("docs/*.md"))]:
        blocks = [block for block in code_blocks(page, language) if "./dev" not in block]
        if "examples/digits" in (code := "".join(blocks)):
            found.append(pytest.param(code, id=page.name))
    return found


@pytest.fixture(autouse=True)
def _as_a_user(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(DIGITS, tmp_path / "examples" / "digits")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(PROGRAM).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))


@pytest.mark.parametrize("code", pages_with("sh"))
def test_commands(code: str) -> None:
    subprocess.run(["bash", "-ec", code], check=True)


@pytest.mark.parametrize("code", pages_with("python"))
def test_python(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("code", pages_with("cpp"))
def test_cpp(code: str) -> None:
    if "int main" not in code:
        code = f"#include <stoker/stoker.h>\nint main() {{\n{code}}}"
    Path("main.cc").write_text(code)
    library = f"{BUILD}/lib/libstoker.so", f"-Wl,-rpath,{BUILD}/lib"
    subprocess.run(["c++", "-std=c++20", f"-I{ROOT}/include", "main.cc", *library], check=True)
    subprocess.run(["./a.out"], check=True)


def test_the_readme_shows_the_cpp_example() -> None:
    assert code_blocks(README, "cpp") == [(ROOT / "examples" / "classify.cc").read_text()]
    assert subprocess.check_output([BUILD / "bin" / "classify"]) == b"7\n"


def test_the_contributors_guide_quotes_the_code() -> None:
    code = "".join(file.read_text() for file in (ROOT / "src").rglob("*.cc"))
    quotes = code_blocks(ROOT / "CONTRIBUTING.md", "cpp")
    assert quotes
    assert [quote for quote in quotes if quote not in code] == []
