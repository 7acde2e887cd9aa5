"""gg-bench. Only timing needs PyTorch, so it is imported late."""

import argparse
import importlib.util
import itertools
import os
import signal
import sys
from pathlib import Path

import gg
from gg.bench import _options, _results
from gg.bench._plot import Chart
from gg.bench._results import Result, Table

INTERRUPTED = 128 + signal.SIGINT


def _choose_files(args: argparse.Namespace) -> None:
    """Names that replace nothing, where the user gave none."""
    if args.json or args.plot:
        return
    stems = (Path("gg-bench" if n == 1 else f"gg-bench-{n}") for n in itertools.count(1))
    pairs = ((stem.with_suffix(".json"), stem.with_suffix(".svg")) for stem in stems)
    figures, args.plot = next(pair for pair in pairs if not any(map(Path.exists, pair)))
    args.json = None if args.load else figures


def _check_writable(path: Path) -> None:
    """Better now than after minutes of timing."""
    existed = path.exists()
    path.open("a").close()
    if not existed:
        path.unlink()


def _measure(args: argparse.Namespace, results: list[Result]) -> None:
    if not importlib.util.find_spec("torch"):
        raise gg.Error("timing needs PyTorch, which is not installed: pip install torch")
    from gg.bench._measure import Measurement

    measurement = Measurement(args)
    for result in measurement.run():
        results.append(result)
        if args.json:
            args.json.write_text(_results.to_json(results))
    for note in measurement.notes:
        print(note)


def _load(args: argparse.Namespace) -> list[Result]:
    results = [result for path in args.load for result in _results.load(path)]
    table = Table((r.name for r in results), ["torch", *_results.contestants_of(results)])
    for (machine, format), run in itertools.groupby(results, lambda r: (r.machine, r.format)):
        print(f"{machine}, {format}".lstrip(", "), table.header(), *map(table.row, run), sep="\n")
    if args.json:
        args.json.write_text(_results.to_json(results))
    return results


def _run(args: argparse.Namespace) -> int:
    _choose_files(args)
    files = [path for path in (args.json, args.plot) if path]
    for path in files:
        _check_writable(path)

    results = _load(args) if args.load else []
    try:
        if not args.load:
            _measure(args, results)
        status = 0
    except KeyboardInterrupt:
        if not results:
            raise
        status = INTERRUPTED
    print("\n" + _results.summarise(results))
    if args.plot:
        args.plot.write_text(Chart(results).draw(), encoding="utf-8")
    print("Wrote", " and ".join(map(str, files)))

    ours = ["gg", *(f"c{number}" for number in range(1, len(args.config) + 1))]
    if not args.load and any(
        "gg" not in r.us or None in map(r.us.get, r.us.keys() & ours) for r in results
    ):
        raise gg.Error("gg gave a wrong result, or none")
    return status


def main(arguments: list[str] | None = None) -> None:
    try:
        sys.exit(_run(_options.parse(arguments)))
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # Python would try to flush, and complain.
    except (gg.Error, OSError) as error:
        sys.exit(f"gg-bench: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
