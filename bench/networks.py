"""The models in PyTorch. Their weights are seeded, so nothing is downloaded."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.cases import Model, Shape


class ConvUnit(nn.Sequential):
    def __init__(self, before: int, after: int, *, kernel: int, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(before, after, kernel, stride, padding=kernel // 2, bias=False),
            nn.BatchNorm2d(after),
            nn.SiLU(),
        )


def two_convs(before: int, after: int) -> list[nn.Module]:
    return [ConvUnit(before, after, kernel=3), ConvUnit(after, after, kernel=3)]


class CrossStage(nn.Module):
    """Refines half of the channels in residual rounds, then mixes the results of all rounds."""

    def __init__(self, before: int, after: int, rounds: int = 1) -> None:
        super().__init__()
        width = after // 2
        self.spread = ConvUnit(before, after, kernel=1)
        self.rounds = nn.ModuleList(nn.Sequential(*two_convs(width, width)) for _ in range(rounds))
        self.mix = ConvUnit(after + rounds * width, after, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        kept, refined = self.spread(x).chunk(2, dim=1)
        history = [kept, refined]
        for refine in self.rounds:
            refined = refined + refine(refined)
            history.append(refined)
        return self.mix(torch.cat(history, dim=1))


def halving_stage(width: int, rounds: int) -> nn.Module:
    wider = 2 * width
    return nn.Sequential(
        ConvUnit(width, wider, kernel=3, stride=2), CrossStage(wider, wider, rounds)
    )


def enlarge_onto(coarse: Tensor, fine: Tensor) -> Tensor:
    return torch.cat([functional.interpolate(coarse, size=fine.shape[2:]), fine], dim=1)


class Detector(nn.Module):
    """A YOLO-like network: NHWC images of any size to a box and 81 scores for each cell."""

    def __init__(self) -> None:
        super().__init__()
        self.to_4 = nn.Sequential(ConvUnit(3, 32, kernel=3, stride=2), halving_stage(32, 1))
        self.to_8 = halving_stage(64, 2)
        self.to_16 = halving_stage(128, 2)
        self.to_32 = halving_stage(256, 1)
        self.back_to_16 = CrossStage(512 + 256, 256)
        self.back_to_8 = CrossStage(256 + 128, 128)
        self.heads = nn.ModuleList(
            nn.Sequential(*two_convs(width, 128), nn.Conv2d(128, 4 + 81, 1))
            for width in (512, 256, 128)
        )

    def forward(self, images: Tensor) -> Tensor:
        at_8 = self.to_8(self.to_4(images.permute(0, 3, 1, 2)))
        at_16 = self.to_16(at_8)
        coarse = functional.max_pool2d(self.to_32(at_16), kernel_size=5, stride=1, padding=2)
        middle = self.back_to_16(enlarge_onto(coarse, at_16))
        fine = self.back_to_8(enlarge_onto(middle, at_8))
        levels = zip(self.heads, (coarse, middle, fine), strict=True)
        found = torch.cat([head(level).flatten(2) for head, level in levels], dim=2)
        boxes, scores = found[:, :4], found[:, 4:].sigmoid()
        return torch.cat([boxes, scores], dim=1).transpose(1, 2)


class PatchScorer(nn.Module):
    """A Keras-style network: one probability for each 64 x 64 NHWC patch."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            *(
                nn.Sequential(
                    nn.Conv2d(before, after, 3, padding=1),
                    nn.BatchNorm2d(after),
                    nn.ReLU(),
                    nn.MaxPool2d(2),
                )
                for before, after in pairwise((3, 16, 32, 64, 64))
            )
        )
        self.hidden = nn.Linear(4 * 4 * 64, 128)
        self.logit = nn.Linear(128, 1)

    def forward(self, patches: Tensor) -> Tensor:
        flat = self.stages(patches.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
        return self.logit(self.hidden(flat).relu()).sigmoid()


class Bert(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.net = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is not None:
            return self.net(tokens, attention_mask=mask).last_hidden_state
        # Going through the parts keeps the library from making a mask, which slows the peer.
        return self.net.encoder(self.net.embeddings(tokens)).last_hidden_state


def grouped_convs(before: int, after: int) -> nn.Module:
    return nn.Sequential(
        *(
            nn.Sequential(nn.Conv2d(width, after, 3, padding=1), nn.GroupNorm(8, after), nn.SiLU())
            for width in (before, after)
        )
    )


class UNet(nn.Module):
    """Scores four classes for each pixel, with group norms and transposed convolutions."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256)
        self.downs = nn.ModuleList(grouped_convs(*pair) for pair in pairwise((3, *widths)))
        rising = list(pairwise(reversed(widths)))
        self.enlargers = nn.ModuleList(
            nn.ConvTranspose2d(*pair, kernel, stride=2, padding=kernel // 2 - 1)
            for pair, kernel in zip(rising, (4, 2, 2), strict=True)
        )
        self.ups = nn.ModuleList(grouped_convs(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.downs[0](x)]
        for down in self.downs[1:]:
            levels.append(down(functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for enlarge, up in zip(self.enlargers, self.ups, strict=True):
            x = up(torch.cat([levels.pop(), enlarge(x)], dim=1))
        return self.head(x)


class LastHiddenState(nn.Module):
    """A model of the Transformers library, given the name of its family and its settings."""

    def __init__(self, family: str, **settings: object) -> None:
        import transformers

        super().__init__()
        config = transformers.AutoConfig.for_model(family, **settings)
        self.net = transformers.AutoModel.from_config(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x).last_hidden_state


def architecture(name: str) -> nn.Module:
    ours: dict[str, Callable[[], nn.Module]] = {
        "detector": Detector,
        "patch_scorer": PatchScorer,
        "bert_base": Bert,
        "unet": UNet,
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
        return (torch.randn(shape),)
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
    norms = {name: m for name, m in network.named_modules() if isinstance(m, nn.BatchNorm2d)}
    if not norms:
        return
    for name, norm in norms.items():
        norm.train().momentum = 1.0
        if name.endswith(".bn3"):  # At full strength, random residual branches are chaotic.
            norm.weight.fill_(0.2)
    network(*tracing_inputs(model))
    for parent in list(network.eval().modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(first, nn.utils.fuse_conv_bn_eval(conv, norm))
                parent.add_module(second, nn.Identity())


def seeded(model: Model) -> nn.Module:
    """The network, ready for inference, with the same weights at every call."""
    torch.manual_seed(0)
    network = architecture(model.name).eval()
    settle_batch_norms(network, model)
    return network.eval()
