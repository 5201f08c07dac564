"""Serves engine files from a Ray cluster, to clients of the KServe v2 protocol such as Triton's."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stoker.engine import FilePath
from stoker.serve.replica import Replica


def application(
    engines: Mapping[str, FilePath],
    *,
    replicas: int = 1,
    gpus: float = 0,
    cpus: int = 1,
    max_batch: int = 1,
    max_request_bytes: int = 64 << 20,
) -> Any:
    """An application for `ray.serve.run`.

    Args:
        engines: Engine files by model name. Every node must see them at these paths.
        gpus: Each replica's share of a GPU, such as 1 or 0.25. With 0 it runs on the CPU.
        cpus: Each replica's cores.
        max_batch: The most rows that requests are gathered into. Going above 1 is your word that
            the models treat each row of axis 0 by itself.
    """
    from ray import serve

    paths = {name: os.fspath(Path(file).resolve(strict=True)) for name, file in engines.items()}
    deployment = serve.deployment(
        Replica,
        name="stoker",
        num_replicas=replicas,
        max_ongoing_requests=max(8, 2 * max_batch),
        ray_actor_options={"num_gpus": gpus, "num_cpus": cpus},
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(paths, "cuda" if gpus else "cpu", cpus, max_batch, max_request_bytes)
