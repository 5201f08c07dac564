"""What is measured: the models' interfaces, their shapes, and the peers' recorded results."""

import csv
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

Shape = tuple[int, ...]


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class Model:
    """All inputs have one shape. An axis is open where `smallest` and `largest` differ."""

    name: str
    inputs: tuple[str, ...]
    smallest: Shape
    usual: Shape
    largest: Shape

    @property
    def open_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.smallest) if size != self.largest[axis]]

    def shape_flags(self, *shapes: Shape) -> list[str]:
        """Flags for the `stoker` command that give each input one shape, or MIN/OPT/MAX."""
        return [f"--shape={name}={'/'.join(map(spell, shapes))}" for name in self.inputs]


@dataclass(frozen=True)
class Case:
    model: Model
    shape: Shape
    kind: str  # latency, throughput, or untuned: kept out of sight while kernels are written.

    @property
    def name(self) -> str:
        return f"{self.model.name}-{spell(self.shape)}"


@dataclass(frozen=True)
class Record:
    """The best of the peers on an H100."""

    microseconds: float
    fp16_error: float


def photos(count: int) -> Shape:
    return (count, 3, 224, 224)


def classifier(name: str) -> Model:
    return Model(name, ("x",), photos(1), photos(1), photos(128))


OTHER_CLASSIFIERS = ("convnext_tiny", "swin_t", "mobilenet_v3_large", "densenet121")

MODELS = {
    model.name: model
    for model in (
        *map(classifier, ("resnet50", "efficientnet_b0", "vit_b16")),
        Model("bert_base", ("input_ids", "attention_mask"), (1, 16), (1, 128), (128, 512)),
        Model("detector", ("images",), (1, 10, 10, 3), (1, 80, 80, 3), (4, 500, 500, 3)),
        Model("patch_scorer", ("input_1",), (1, 64, 64, 3), (20, 64, 64, 3), (100, 64, 64, 3)),
        *map(classifier, ("resnet18", "mobilenet_v2", "regnet_y_800mf")),
        Model("gpt2", ("input_ids",), (1, 16), (1, 128), (32, 512)),
        *map(classifier, OTHER_CLASSIFIERS),
        Model("unet", ("x",), (1, 3, 256, 256), (1, 3, 256, 256), (16, 3, 256, 256)),
        Model("llama", ("input_ids",), (1, 16), (1, 128), (16, 512)),
        Model("wav2vec2", ("x",), (1, 80000), (1, 80000), (16, 80000)),
    )
}

CASES = [
    Case(MODELS[name], shape, kind)
    for kind, name, shape in (
        ("latency", "resnet50", photos(1)),
        ("latency", "resnet50", photos(8)),
        ("latency", "efficientnet_b0", photos(1)),
        ("latency", "vit_b16", photos(1)),
        ("latency", "bert_base", (1, 128)),
        ("latency", "bert_base", (8, 128)),
        ("latency", "detector", (1, 80, 80, 3)),
        ("latency", "detector", (1, 500, 500, 3)),
        ("latency", "patch_scorer", (20, 64, 64, 3)),
        ("throughput", "resnet50", photos(128)),
        ("throughput", "efficientnet_b0", photos(128)),
        ("throughput", "vit_b16", photos(64)),
        ("throughput", "bert_base", (32, 384)),
        ("untuned", "resnet18", photos(1)),
        ("untuned", "mobilenet_v2", photos(1)),
        ("untuned", "regnet_y_800mf", photos(1)),
        ("untuned", "gpt2", (1, 128)),
        *(("untuned", name, photos(count)) for name in OTHER_CLASSIFIERS for count in (1, 64)),
        *(
            ("untuned", name, shape)
            for name in ("unet", "llama", "wav2vec2")
            for shape in (MODELS[name].usual, MODELS[name].largest)
        ),
    )
]


def select(patterns: list[str]) -> list[Case]:
    """The cases whose kind, model or name matches one of the shell patterns."""
    chosen: set[Case] = set()
    for pattern in patterns:
        found = {
            case
            for case in CASES
            if any(fnmatch(label, pattern) for label in (case.kind, case.model.name, case.name))
        }
        if not found:
            names = ", ".join(case.name for case in CASES)
            raise SystemExit(f"No case matches '{pattern}'. The cases are {names}.")
        chosen |= found
    return [case for case in CASES if case in chosen]


def records() -> dict[str, Record]:
    """By case name."""
    lines = Path(__file__).with_name("peers-h100.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    return {
        f"{row['model']}-{row['shape']}": Record(
            min(float(value) for key, value in row.items() if key.endswith("_us") and value),
            float(row["fp16_error"]),
        )
        for row in rows
    }
