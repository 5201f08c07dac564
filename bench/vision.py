"""The networks for pictures that no library has."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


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


class SplitStage(nn.Module):
    """Sends half of the channels through bottlenecks, and the other half around them."""

    def __init__(self, before: int, after: int, rounds: int = 1) -> None:
        super().__init__()
        width = after // 2
        self.through, self.around = (ConvUnit(before, width, kernel=1) for _ in range(2))
        self.rounds = nn.ModuleList(
            nn.Sequential(ConvUnit(width, width, kernel=1), ConvUnit(width, width, kernel=3))
            for _ in range(rounds)
        )
        self.mix = ConvUnit(after, after, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        refined = self.through(x)
        for refine in self.rounds:
            refined = refined + refine(refined)
        return self.mix(torch.cat([refined, self.around(x)], dim=1))


def best_scores(boxes: Tensor, scores: Tensor, count: int = 100) -> Tensor:
    """The highest scores that non-maximum suppression leaves, whatever their classes."""
    if torch.onnx.is_in_onnx_export():
        rows = boxes.shape[0]
        limits = {"score_threshold": 0.0, "iou_threshold": 0.45, "max_output_boxes": count}
        return torch.onnx.ops.symbolic_multi_out(
            "TRT::EfficientNMS_TRT",
            (boxes, scores),
            limits | {"class_agnostic": 1},
            dtypes=(torch.int32, torch.float32, torch.float32, torch.int32),
            shapes=((rows, 1), (rows, count, 4), (rows, count), (rows, count)),
            version=1,
        )[2]
    scores = scores.amax(2)
    if torch.compiler.is_compiling():  # PyTorch's suppression can't go in a CUDA graph.
        return scores.topk(count).values
    from torchvision.ops import nms

    images = zip(boxes.float(), scores.float(), strict=True)
    return torch.stack([found[nms(places, found, 0.45)[:count]] for places, found in images])


class NmsDetector(nn.Module):
    """A YOLO-like network with anchors, a pyramid that goes down and up, and suppression."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256, 512)
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 6, 2, padding=2), nn.BatchNorm2d(32), nn.SiLU())
        self.stages = nn.ModuleList(
            nn.Sequential(ConvUnit(a, b, kernel=3, stride=2), SplitStage(b, b, rounds))
            for (a, b), rounds in zip(pairwise(widths), (1, 2, 3, 1), strict=True)
        )
        self.before_pools = ConvUnit(512, 256, kernel=1)
        self.after_pools = ConvUnit(1024, 512, kernel=1)
        self.narrowers = nn.ModuleList(ConvUnit(2 * w, w, kernel=1) for w in (256, 128))
        self.finer = nn.ModuleList(SplitStage(2 * w, w) for w in (256, 128))
        self.halvers = nn.ModuleList(ConvUnit(w, w, kernel=3, stride=2) for w in (128, 256))
        self.coarser = nn.ModuleList(SplitStage(2 * w, 2 * w) for w in (128, 256))
        self.heads = nn.ModuleList(nn.Conv2d(width, 3 * 85, 1) for width in widths[2:])

    def pyramid(self, x: Tensor) -> list[Tensor]:
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        pools = [self.before_pools(features.pop())]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, stride=1, padding=2))
        x, skips = self.after_pools(torch.cat(pools, dim=1)), []
        for narrow, refine in zip(self.narrowers, self.finer, strict=True):
            skips.append(narrow(x))
            enlarged = functional.interpolate(skips[-1], scale_factor=2)
            x = refine(torch.cat([enlarged, features.pop()], dim=1))
        levels = [x]
        for halve, refine in zip(self.halvers, self.coarser, strict=True):
            levels.append(refine(torch.cat([halve(levels[-1]), skips.pop()], dim=1)))
        return levels

    def forward(self, x: Tensor) -> Tensor:
        found = []
        for head, level, stride in zip(self.heads, self.pyramid(x), (8, 16, 32), strict=True):
            cells = head(level).unflatten(1, (3, 85)).permute(0, 1, 3, 4, 2).sigmoid()
            line = torch.arange(cells.shape[2], device=x.device, dtype=x.dtype)
            grid = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=2)
            centre, size, rest = cells.split([2, 2, 81], dim=4)
            placed = [(2 * centre + grid) * stride, (2 * size) ** 2 * (4 * stride), rest]
            found.append(torch.cat(placed, dim=4).flatten(1, 3))
        centre, size, presence, classes = torch.cat(found, dim=1).split([2, 2, 1, 80], dim=2)
        corners = torch.cat([centre - size / 2, centre + size / 2], dim=2)
        return best_scores(corners, presence * classes)


class Detr(nn.Module):
    """A ResNet-18, three encoder and three decoder layers, and 100 queries."""

    def __init__(self) -> None:
        import torchvision

        super().__init__()
        trunk = list(torchvision.models.resnet18().children())[:-2]
        self.trunk = nn.Sequential(*trunk, nn.Conv2d(512, 256, 1))
        self.transformer = nn.Transformer(256, 8, 3, 3, batch_first=True)
        self.places = nn.Parameter(torch.randn(16 * 16, 256))
        self.queries = nn.Parameter(torch.randn(100, 256))
        self.classes = nn.Linear(256, 92)
        self.boxes = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 4), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.trunk(x).flatten(2).transpose(1, 2) + self.places
        objects = self.transformer(pixels, self.queries.expand(x.shape[0], -1, -1))
        return torch.cat([self.classes(objects), self.boxes(objects)], dim=2)
