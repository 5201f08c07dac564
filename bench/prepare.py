"""The jobs that need PyTorch: exporting a model, and working out what it should answer."""

import copy
import json
import math
from pathlib import Path

import onnx
import torch
from torch import Tensor

from bench import networks
from bench.cases import Model, Shape


def export(model: Model, path: Path) -> None:
    torch.set_num_threads(2)  # Many of these jobs run at once.
    network = networks.seeded(model)
    inputs, open_axes = networks.tracing_inputs(model), torch.export.ShapesCollection()
    for x in inputs:
        open_axes[x] = dict.fromkeys(model.open_axes, torch.export.Dim.DYNAMIC)
    unfinished = path.with_suffix(".unfinished")
    torch.onnx.export(
        network,
        inputs,
        unfinished,
        input_names=model.input_names,
        output_names=["output"],
        dynamic_shapes=open_axes.dynamic_shapes(network, inputs),
        external_data=False,
        verbose=False,
    )
    unfinished.rename(path)


def save_tensor(tensor: Tensor, name: str, path: Path) -> None:
    onnx.save_tensor(onnx.numpy_helper.from_array(tensor.cpu().numpy(), name), path)


def norm(tensor: Tensor) -> float:
    return float(tensor.double().norm())


def outputs_of(network: torch.nn.Module, inputs: list[Tensor]) -> list[Tensor]:
    outputs = network(*inputs)
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


@torch.no_grad()
def write_data(model: Model, shapes: list[Shape], ragged: bool, folder: Path) -> None:
    """Writes a data set for each shape, with outputs in true FP32, and then `norms.json`.

    That holds the first output's norm, and on a GPU the norm of PyTorch's own error in 16 bits.
    """
    torch.set_num_threads(2)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    device = "cuda" if torch.cuda.is_available() else "cpu"
    types = {"fp16": torch.float16, "bf16": torch.bfloat16} if device == "cuda" else {}
    network = networks.seeded(model).to(device)
    narrow_networks = {name: copy.deepcopy(network).to(dtype) for name, dtype in types.items()}

    torch.manual_seed(1)
    norms = {}
    for index, shape in enumerate(shapes):
        inputs = [x.to(device) for x in networks.random_inputs(model, shape, ragged=ragged)]
        expected, *others = outputs_of(network, inputs)
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir(parents=True, exist_ok=True)
        for position, name in enumerate(model.input_names):
            save_tensor(inputs[position], name, data_set / f"input_{position}.pb")
        for position, output in enumerate([expected, *others]):
            save_tensor(output, "", data_set / f"output_{position}.pb")

        norms[data_set.name] = {"output": norm(expected)}
        for name, narrow in narrow_networks.items():
            rounded = [x.to(types[name]) if x.is_floating_point() else x for x in inputs]
            norms[data_set.name][name] = norm(outputs_of(narrow, rounded)[0] - expected)
        if not math.isfinite(norm(expected)):
            raise ArithmeticError(f"{model.name} has no finite answer at {shape}")
    (folder / "norms.json").write_text(json.dumps(norms))
