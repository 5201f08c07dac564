"""Checks that one engine, built once, is right at many shapes and compiles nothing more."""

import random
import tempfile
from functools import partial
from pathlib import Path

from bench.cases import Model, Shape, spell
from bench.workshop import Accuracy, Workshop, in_parallel

SHAPES = 50
MOST_ROWS = 16  # More would only make the data large.


def random_shapes(model: Model) -> list[Shape]:
    generator = random.Random(0)
    largest = (min(model.largest[0], MOST_ROWS), *model.largest[1:])
    return [tuple(map(generator.randint, model.smallest, largest)) for _ in range(SHAPES)]


def name_of(model: Model) -> str:
    return f"{model.name}-any"


def profile_of(model: Model) -> list[str]:
    return model.shape_flags(model.smallest, model.usual, model.largest)


def check_engine(shop: Workshop, model: Model) -> bool:
    shop.build(name_of(model), model, profile_of(model) + shop.device)
    # Whatever is compiled goes into the cache, so an empty one that stays empty is the proof.
    with tempfile.TemporaryDirectory() as cache:
        found = shop.check(name_of(model), runs=1, STOKER_CACHE=cache)
        compiled = sum(path.is_file() for path in Path(cache).rglob("*"))

    wrong = 0
    for index, shape in enumerate(random_shapes(model)):
        accuracy = found[f"test_data_set_{index}"]
        if not accuracy.error <= accuracy.limit:
            wrong += 1
            print(f"  {spell(shape)}: error {accuracy.error:.1e}, limit {accuracy.limit:.1e}")
    pooled = Accuracy.pooled(list(found.values()))
    print(
        f"{model.name}: right at {SHAPES - wrong} of {SHAPES} shapes, pooled error"
        f" {pooled.error:.1e} (limit {pooled.limit:.1e}), {compiled} files cached after the build"
    )
    return wrong == compiled == 0


def check(shop: Workshop, models: list[Model]) -> bool:
    def export_and_compile(model: Model) -> None:
        shop.export(model)
        shop.precompile(name_of(model), model, profile_of(model))

    in_parallel(
        [partial(export_and_compile, model) for model in models]
        + [partial(shop.write_data, name_of(m), m, random_shapes(m), ragged=True) for m in models]
    )
    verdicts = [check_engine(shop, model) for model in models]
    return all(verdicts)
