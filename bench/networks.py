"""The models in PyTorch. Their weights are seeded, so nothing is downloaded."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from bench.cases import Model, Shape
from bench.sequences import Bert, DecoderStep, LastHiddenState, Lstm
from bench.vision import Detector, Detr, NmsDetector, PatchScorer, UNet

BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)


def architecture(name: str) -> nn.Module:
    ours: dict[str, Callable[[], nn.Module]] = {
        "detector": Detector,
        "patch_scorer": PatchScorer,
        "bert_base": Bert,
        "unet": UNet,
        "nms_detector": NmsDetector,
        "detr": Detr,
        "lstm": Lstm,
        "decoder_step": lambda: DecoderStep(layers=6),
        "whisper_encoder": lambda: LastHiddenState("whisper", decoder_layers=0),
        "gpt2": lambda: LastHiddenState("gpt2", use_cache=False),
        "llama": lambda: LastHiddenState(
            "llama",
            use_cache=False,
            hidden_size=1024,
            intermediate_size=2816,
            num_hidden_layers=4,
            num_attention_heads=16,
            num_key_value_heads=4,
        ),
        "wav2vec2": lambda: LastHiddenState("wav2vec2", num_hidden_layers=4),
    }
    if name in ours:
        return ours[name]()
    if name == "vit_b16":
        import timm

        return timm.create_model("vit_base_patch16_224")
    import torchvision

    if name == "convnext_tiny":  # At the initial scale of 1e-6, its blocks would add nothing.
        return torchvision.models.convnext_tiny(layer_scale=0.2)
    return torchvision.models.get_model(name)


def random_inputs(model: Model, shape: Shape, *, ragged: bool = False) -> tuple[Tensor, ...]:
    """With `ragged`, each row of a mask ends at a place of its own."""
    if model.inputs[0] != "input_ids":
        caches = model.input_shapes(shape)[1:]
        return (torch.randn(shape), *(torch.randn(cache).half() for cache in caches))
    rows, length = shape
    tokens = torch.randint(1000, 30000, shape)
    ends = torch.randint(1, length + 1, (rows, 1)) if ragged else torch.full((rows, 1), length)
    return (tokens, (torch.arange(length) < ends).long())[: len(model.inputs)]


def tracing_inputs(model: Model) -> tuple[Tensor, ...]:
    """Open axes get at least 4 here, as the exporter takes a size of 1 for a constant."""
    shape = list(model.usual)
    for axis in model.open_axes:
        shape[axis] = max(shape[axis], 4)
    return random_inputs(model, tuple(shape))


@torch.no_grad()
def settle_batch_norms(network: nn.Module, model: Model) -> None:
    """Sets their statistics from one batch, as training would, and merges them into the weights."""
    norms = {name: m for name, m in network.named_modules() if isinstance(m, BATCH_NORMS)}
    if not norms:
        return
    for name, norm in norms.items():
        norm.train().momentum = 1.0
        if name.endswith(".bn3"):  # At full strength, random residual branches are chaotic.
            norm.weight.fill_(0.2)
    network(*tracing_inputs(model))
    for parent in list(network.eval().modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and isinstance(norm, BATCH_NORMS):
                parent.add_module(first, nn.utils.fuse_conv_bn_eval(conv, norm))
                parent.add_module(second, nn.Identity())


def seeded(model: Model) -> nn.Module:
    """The network, ready for inference, with the same weights at every call."""
    torch.manual_seed(0)
    network = architecture(model.name).eval()
    settle_batch_norms(network, model)
    return network.eval()
