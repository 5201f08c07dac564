"""Serves engine files over HTTP with the KServe v2 protocol, until it is interrupted."""

import argparse
import os
from pathlib import Path

import stoker
from stoker.serve import application


def main() -> None:
    parser = argparse.ArgumentParser("python -m stoker.serve", description=__doc__)
    add = parser.add_argument
    add("engines", nargs="+", type=Path, help="each is served under its name less the suffix")
    add("--host", default="127.0.0.1")
    add("--port", type=int, default=8000)
    add("--cluster", help="a Ray cluster's address (default: start one on this machine)")
    add("--replicas", type=int, default=1)
    add("--gpus", type=float, help="each replica's share (default: this machine's, shared out)")
    add("--cpus", type=int, default=1, help="each replica's cores")
    add("--max-batch", type=int, default=1, help="gather requests along axis 0, up to these rows")
    add("--max-request-bytes", type=int, default=64 << 20)
    options = parser.parse_args()
    engines = {path.stem: path for path in options.engines}
    if len(engines) < len(options.engines):
        parser.error("two engine files have the same name")
    if missing := [str(path) for path in options.engines if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    if options.gpus is None:
        count = stoker.gpu_count()
        options.gpus = 1 / -(-options.replicas // count) if count else 0

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    from ray import serve

    if options.cluster:
        ray.init(options.cluster)
    else:
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1")
    serve.start(http_options={"host": options.host, "port": options.port})
    settings = ("replicas", "gpus", "cpus", "max_batch", "max_request_bytes")
    serve.run(application(engines, **{key: vars(options)[key] for key in settings}), blocking=True)


if __name__ == "__main__":
    main()
