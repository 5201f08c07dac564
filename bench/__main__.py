"""Times Stoker beside its peers, and checks each engine's output. See docs/benchmark.md."""

import argparse
import json
import sys
from pathlib import Path

from bench import chart, report, shapes
from bench.cases import select
from bench.speed import Benchmark
from bench.workshop import Gpu, StokerError, Workshop


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        help="latency, throughput, untuned, small, large, int8, a model, or 'resnet50-8x*'",
    )
    precisions = ("fp32", "tf32", "fp16", "bf16", "int8")
    add("--precision", choices=precisions, help="default: fp16 on a GPU")
    add("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    add("--peer", action="store_true", help="also time torch.compile, or ONNX Runtime and OpenVINO")
    add("--profile", action="store_true", help="print the steps' times beside their floors")
    add("--wide", action="store_true", help="build for the model's whole range of shapes")
    add("--shapes", action="store_true", help="time nothing: check one engine at 50 random shapes")
    add("--runs", type=int, help="runs that must give the same bits (default: 1000; 3 on the CPU)")
    add("--json", type=Path, metavar="FILE", help="write the results")
    add("--chart", type=Path, metavar="FILE", help="draw the results as SVG")
    add("--folder", type=Path, default=Path(".cache/bench"), help="where models and data are kept")
    add("--stoker", type=Path, default=Path("build/bin/stoker"), help="the program to measure")
    return parser.parse_args()


def main() -> bool:
    options = parse_arguments()
    gpu = None if options.cpu else Gpu.first()
    precision = options.precision or ("fp16" if gpu else "fp32")
    options.folder.mkdir(parents=True, exist_ok=True)
    shop = Workshop(options.folder.resolve(), options.stoker.resolve(), precision, gpu)

    if options.shapes:
        cases = select(options.cases or ["detector", "bert_base"])
        return shapes.check(shop, list(dict.fromkeys(case.model for case in cases)))

    cases = select(options.cases or (["latency", "throughput"] if gpu else ["latency"]))
    runs = options.runs or (1000 if gpu else 3)
    benchmark = Benchmark(shop, runs, options.wide, options.profile)
    results = benchmark.measure(cases, with_peers=options.peer)
    device = gpu.name if gpu else "CPU"
    print(f"{device}, {precision}\n\n{report.table(results)}")
    if options.json:
        options.json.write_text(json.dumps(report.as_json(results, device, precision), indent=1))
    if options.chart:
        title = f"Stoker's speed over the best peer's: {device}, {precision.upper()}"
        options.chart.write_text(chart.draw(results, title))
    return all(result.verdict == "right" for result in results)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except StokerError as failure:
        sys.exit(f"stoker {failure}")
