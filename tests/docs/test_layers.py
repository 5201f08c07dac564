"""Dependencies point one way, as docs/architecture.md says."""

import re
from pathlib import Path

from support import ROOT

LAYERS = re.findall(r"foreach\(layer ([a-z ]+)\)", (ROOT / "CMakeLists.txt").read_text())[0].split()
# These know of a file format or a device, and only the engine brings them together.
SIBLINGS = {"import", "cpu", "cuda"}
# Beyond the public API.
CLIENTS = {
    "include": (),
    "python": (),
    "cli": ("cli/",),
    "compat": ("compat/", "cli/common/", "common/"),
    "examples": ("common/",),
}


def strays(folder: Path, allowed: tuple[str, ...]) -> list[str]:
    """The includes that name a folder, other than those allowed."""
    files = [file for file in folder.rglob("*") if file.suffix in (".h", ".cc", ".cuh")]
    assert files, folder
    ours = "|".join([*LAYERS, *CLIENTS, "src", "stoker"])
    return [
        f"{file.relative_to(ROOT)} includes {header}"
        for file in files
        for header in re.findall(
            rf'#include (?:"|<(?=(?:{ours})/))([^">]*/[^">]*)', file.read_text()
        )
        if ".." in header or not header.startswith(allowed)
    ]


def test_a_layer_includes_only_those_before_it() -> None:
    assert sorted(LAYERS) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    for place, layer in enumerate(LAYERS):
        before = set(LAYERS[:place]) - (set() if layer == "engine" else SIBLINGS)
        allowed = tuple(f"{name}/" for name in (*before, layer, "stoker"))
        assert strays(ROOT / "src" / layer, allowed) == []


def test_clients_include_only_the_public_api() -> None:
    for client, own in CLIENTS.items():
        assert strays(ROOT / client, ("stoker/", *own)) == []


def test_device_code_includes_only_device_code() -> None:
    assert strays(ROOT / "src" / "cuda" / "kernels", ()) == []
