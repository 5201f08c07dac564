"""flan-t5-base's encoder, which overflows FP16. A GPU's rounding is emulated on the CPU."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from support import ROOT, Arrays, assert_close, oracle, stoker

REPOSITORY = "google/flan-t5-base"
SAMPLES = [
    "Translate to German: The house is wonderful.",
    "Summarize: The committee met on Tuesday and put off its vote until spring.",
]
UNSEEN = ["Is the following review positive? I would not watch this film again.", "Why is ice wet?"]


def tokenized(sentences: list[str]) -> Arrays:
    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    batch = tokenizer(sentences, padding=True, return_tensors="np")
    return {name: batch[name].astype(np.int64) for name in ("input_ids", "attention_mask")}


def save(inputs: Arrays, folder: Path) -> list[Path]:
    folder.mkdir()
    files = [folder / f"input_{index}.npy" for index in range(len(inputs))]
    for file, array in zip(files, inputs.values(), strict=True):
        np.save(file, array)
    return files


@pytest.fixture(scope="module")
def encoder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    network = transformers.T5EncoderModel.from_pretrained(
        REPOSITORY, dtype=torch.float32, attn_implementation="eager"
    ).eval()
    example = {name: torch.from_numpy(x) for name, x in tokenized(SAMPLES).items()}
    axes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    path = tmp_path_factory.mktemp("t5") / "model.onnx"
    torch.onnx.export(
        network, (), path, kwargs=example, dynamic_shapes=dict.fromkeys(example, axes)
    )
    return path


def emulated(model: Path, inputs: Arrays, folder: Path) -> np.ndarray:
    files = save(inputs, folder)
    subprocess.run([ROOT / "build/bin/emulate", model, folder / "y.npy", *files], check=True)
    return np.load(folder / "y.npy")


def test_it_overflows_with_nothing_wide(encoder: Path, tmp_path: Path) -> None:
    assert not np.isfinite(emulated(encoder, tokenized(UNSEEN), tmp_path / "run")).all()


@pytest.mark.parametrize("has_samples", [True, False])
def test_a_build_keeps_it_finite(encoder: Path, has_samples: bool, tmp_path: Path) -> None:
    save(tokenized(SAMPLES), tmp_path / "samples")
    flags = ["--samples", tmp_path / "samples"] if has_samples else []
    engine = tmp_path / "engine"
    log = stoker("build", encoder, "-o", engine, "--device", "cpu", "--precision", "fp16", *flags)
    peaks = [float(peak) for peak in re.findall(r"' \(([\d.e+]+)\)", log)]
    assert max(peaks) > 65504

    inputs = tokenized(UNSEEN)
    output, expected = emulated(engine, inputs, tmp_path / "run"), oracle(encoder, inputs)
    error = np.linalg.norm(output - expected[0]) / np.linalg.norm(expected[0])
    print(f"{len(peaks)} wide tensors, up to {max(peaks):.3g}; error {error:.2e}")
    assert_close([output], expected, 1e-2)
