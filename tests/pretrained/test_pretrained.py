"""Trained models from huggingface.co. `./dev test-pretrained` runs these."""

from pathlib import Path

import numpy as np
import pytest
import skimage.data
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

from support import assert_close, oracle, run

SENTENCES = ["The cat sat on the mat.", "A kitten rests on a small rug.", "Prices rose."]


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, np.ndarray]:
    """The model's file, and a photograph of a cat prepared as the model wants it."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    photo = prepare(Image.fromarray(skimage.data.cat()))[None]
    path = tmp_path_factory.mktemp("resnet18") / "model.onnx"
    torch.onnx.export(network, (photo,), path, input_names=["x"], external_data=False)
    return path, photo.numpy()


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-4), ("fp16", 5e-3)])
def test_resnet18_names_the_cat(
    resnet18: tuple[Path, np.ndarray], device: str, precision: str, limit: float, tmp_path: Path
) -> None:
    model, photo = resnet18
    outputs = run(model, {"x": photo}, tmp_path, "--device", device, "--precision", precision)
    name = timm.data.ImageNetInfo().index_to_description(int(outputs[0].argmax()))
    assert name.endswith(" cat")
    assert_close(outputs, oracle(model, {"x": photo}), limit)


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-4), ("fp16", 5e-3)])
def test_minilm_matches_onnx_runtime(
    device: str, precision: str, limit: float, tmp_path: Path
) -> None:
    repository = "Xenova/all-MiniLM-L6-v2"
    model = Path(hf_hub_download(repository, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(SENTENCES)
    inputs = {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
        "token_type_ids": np.array([row.type_ids for row in rows]),
    }
    outputs = run(model, inputs, tmp_path, "--device", device, "--precision", precision)
    assert_close(outputs, oracle(model, inputs), limit)
