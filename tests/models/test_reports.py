import json
from html.parser import HTMLParser
from pathlib import Path

import onnx
import pytest

from support import DIGITS, stoker

MARKUP = "</details><script>alert('&amp;\")</script>"


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.tags.append(tag)

    def handle_data(self, data: str) -> None:
        self.text += data


def test_report_and_trace_keep_names_as_text(device: str, tmp_path: Path) -> None:
    model = onnx.load(DIGITS / "model.onnx")
    model.graph.node[0].name = f"node {MARKUP}"
    model.graph.node[0].input[0] = model.graph.input[0].name = f"input {MARKUP}"
    onnx.save(model, tmp_path / "model.onnx")
    files = [f"--{kind}={tmp_path / kind}" for kind in ("report", "trace", "json")]
    stoker("bench", tmp_path / "model.onnx", "--device", device, "--duration", 0.01, *files)
    steps = json.loads((tmp_path / "json").read_text())["steps"]

    page = Page((tmp_path / "report").read_text())
    assert "script" not in page.tags
    assert f"node {MARKUP}" in page.text
    assert f"input {MARKUP}" in page.text
    assert page.tags.count("details") == len(steps)
    assert "rect" in page.tags

    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["args"]["nodes"] for event in slices] == [step["nodes"] for step in steps]
    assert slices[-1]["ts"] == pytest.approx(sum(step["us"] for step in steps[:-1]))
