"""What is measured: the models' interfaces, their shapes, and the peers' recorded results."""

import csv
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

Shape = tuple[int, ...]


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class Model:
    """The inputs have one shape. An axis is open where `smallest` and `largest` differ."""

    name: str
    inputs: tuple[str, ...]
    smallest: Shape
    usual: Shape
    largest: Shape
    # A decoder also takes FP16 caches, each of this shape for every row of the batch.
    caches: tuple[str, ...] = ()
    cache_row: Shape = ()

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.inputs + self.caches

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape] * len(self.inputs) + [(shape[0], *self.cache_row)] * len(self.caches)

    @property
    def open_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.smallest) if size != self.largest[axis]]

    def shape_flags(self, *shapes: Shape) -> list[str]:
        """Flags for the `stoker` command that give each input one shape, or MIN/OPT/MAX."""
        inputs = zip(self.input_names, *map(self.input_shapes, shapes), strict=True)
        return [f"--shape={name}={'/'.join(map(spell, sizes))}" for name, *sizes in inputs]


@dataclass(frozen=True)
class Case:
    model: Model
    shape: Shape
    kind: str  # latency or throughput, and for the models outside those few, small or large.

    @property
    def name(self) -> str:
        return f"{self.model.name}-{spell(self.shape)}"

    @property
    def labels(self) -> tuple[str, ...]:
        groups = {"small": "untuned", "large": "untuned", "int8": "int8"}
        group = groups.get(self.kind, "yardstick")
        return (group, self.kind, self.model.name, self.name)


@dataclass(frozen=True)
class Record:
    """The best of the peers on an H100."""

    microseconds: float
    fp16_error: float


def photos(count: int) -> Shape:
    return (count, 3, 224, 224)


def batched(name: str, row: Shape, most: int) -> Model:
    return Model(name, ("x",), (1, *row), (1, *row), (most, *row))


def classifiers(names: str, most: int) -> list[Model]:
    return [batched(name, photos(1)[1:], most) for name in names.split()]


# Each of these is timed at its usual shape and at its largest.
SURVEY = (
    *classifiers("convnext_tiny swin_t mobilenet_v3_large densenet121 shufflenet_v2_x1_0", 64),
    batched("unet", (3, 256, 256), 16),
    batched("nms_detector", (3, 640, 640), 16),
    batched("detr", (3, 512, 512), 16),
    batched("r3d_18", (3, 16, 112, 112), 8),
    batched("wav2vec2", (80000,), 16),
    batched("whisper_encoder", (80, 3000), 16),
    batched("lstm", (128, 80), 64),
    Model("llama", ("input_ids",), (1, 16), (1, 128), (16, 512)),
    replace(
        batched("decoder_step", (1, 1024), 32),
        caches=tuple(f"{kind}_{layer}" for layer in range(6) for kind in ("keys", "values")),
        cache_row=(4, 511, 64),
    ),
)
AT_BATCH_ONE = (
    *classifiers("resnet18 mobilenet_v2 regnet_y_800mf", 128),
    Model("gpt2", ("input_ids",), (1, 16), (1, 128), (32, 512)),
)

MODELS = {
    model.name: model
    for model in (
        *classifiers("resnet50 efficientnet_b0 vit_b16", 128),
        Model("bert_base", ("input_ids", "attention_mask"), (1, 16), (1, 128), (128, 512)),
        Model("detector", ("images",), (1, 10, 10, 3), (1, 80, 80, 3), (4, 500, 500, 3)),
        Model("patch_scorer", ("input_1",), (1, 64, 64, 3), (20, 64, 64, 3), (100, 64, 64, 3)),
        *AT_BATCH_ONE,
        *SURVEY,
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
        ("int8", "resnet50", photos(256)),
        *(("small", model.name, model.usual) for model in AT_BATCH_ONE + SURVEY),
        *(("large", model.name, model.largest) for model in SURVEY),
    )
]


def select(patterns: list[str]) -> list[Case]:
    """The cases with a label that matches one of the shell patterns."""
    chosen: set[Case] = set()
    for pattern in patterns:
        found = {case for case in CASES if any(fnmatch(label, pattern) for label in case.labels)}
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
