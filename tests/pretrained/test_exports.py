"""Trained models, exported with open shapes, against ONNX Runtime at two shapes each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

from support import assert_close, noise, oracle, run, stoker


def tokens(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(100, 5000, shape)


def with_cache(network: Any, ids: torch.Tensor, past: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The cache is [layer, keys or values, batch, head, position, width]."""
    cache = transformers.DynamicCache()
    for index, (keys, values) in enumerate(past):
        cache.update(keys, values, index)
    logits = network(ids, past_key_values=cache).logits
    return logits, torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])


def decoded(network: Any, source: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return network(source, decoder_input_ids=ids, use_cache=False).logits


@dataclass
class Export:
    repository: str
    architecture: str
    call: Callable[..., Any]
    # The first set is also the exporter's example.
    inputs: list[list[np.ndarray]]
    attention: str = "sdpa"


EXPORTS = {
    "distilgpt2": Export(
        "distilbert/distilgpt2",
        "GPT2LMHeadModel",
        with_cache,
        [[tokens(2, 3), noise(6, 2, 2, 12, 7, 64)], [tokens(1, 5), noise(6, 2, 1, 12, 0, 64)]],
    ),
    "flan_t5": Export(
        "google/flan-t5-small",
        "T5ForConditionalGeneration",
        decoded,
        [[tokens(2, 11), tokens(2, 4)], [tokens(1, 40), tokens(1, 1)]],
        attention="eager",  # PyTorch fails to export the other.
    ),
    "whisper": Export(
        "openai/whisper-tiny",
        "WhisperForConditionalGeneration",
        decoded,
        [[noise(2, 80, 3000), tokens(2, 4)], [noise(1, 80, 3000), tokens(1, 9)]],
    ),
    "detr": Export(
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        lambda network, x: network(x)[:2],
        [[noise(2, 3, 160, 224)], [noise(1, 3, 205, 131)]],
    ),
    "dinov2": Export(
        "facebook/dinov2-small",
        "Dinov2Model",
        lambda network, x: network(x)[0],
        [[noise(2, 3, 112, 154)], [noise(1, 3, 224, 70)]],
    ),
    "wav2vec2": Export(
        "facebook/wav2vec2-base-960h",
        "Wav2Vec2ForCTC",
        lambda network, x: network(x).logits,
        [[noise(2, 8000)], [noise(1, 17001)]],
    ),
}


class Wrapper(torch.nn.Module):
    def __init__(self, export: Export) -> None:
        super().__init__()
        kind = getattr(transformers, export.architecture)
        self.network = kind.from_pretrained(export.repository, attn_implementation=export.attention)
        self.call = export.call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.network, *inputs)


@pytest.fixture(scope="module", params=EXPORTS)
def exported(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> tuple[Path, list[dict[str, np.ndarray]]]:
    """An axis is open if it differs between the two sets of inputs."""
    export = EXPORTS[request.param]
    names = [f"x{index}" for index in range(len(export.inputs[0]))]
    axes = tuple(
        {axis: torch.export.Dim.DYNAMIC for axis in range(a.ndim) if a.shape[axis] != b.shape[axis]}
        for a, b in zip(*export.inputs, strict=True)
    )
    path = tmp_path_factory.mktemp(request.param) / "model.onnx"
    example = tuple(map(torch.from_numpy, export.inputs[0]))
    torch.onnx.export(
        Wrapper(export).eval(), example, path, input_names=names, dynamic_shapes=(axes,)
    )
    return path, [dict(zip(names, inputs, strict=True)) for inputs in export.inputs]


def check(model: Path, feeds: list[dict[str, np.ndarray]], device: str, folder: Path) -> None:
    stoker("build", model, "-o", folder / "engine", "--device", device)
    for feed in feeds:
        outputs = run(folder / "engine", feed, folder, "--device", device)
        assert_close(outputs, oracle(model, feed), 1e-3)


def test_exports(
    exported: tuple[Path, list[dict[str, np.ndarray]]], device: str, tmp_path: Path
) -> None:
    check(*exported, device, tmp_path)


def test_piper_without_noise(device: str, tmp_path: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    feeds = [
        {
            "input": tokens(1, length) % 120,
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),
        }
        for length in (3, 25)
    ]
    check(Path(hf_hub_download("rhasspy/piper-voices", voice)), feeds, device, tmp_path)
