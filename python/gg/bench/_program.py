"""gg-bench. Only timing needs PyTorch, so it is imported late."""

import argparse
import importlib.util
import io
import itertools
import os
import signal
import sys
from pathlib import Path

import gg
from gg.bench import _options, _results, _workloads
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


def _save(path: Path | None, results: list[Result]) -> None:
    if path:
        path.write_text(_results.to_json(results))


def _measure(args: argparse.Namespace, results: list[Result]) -> None:
    if not importlib.util.find_spec("torch"):
        raise gg.Error("timing needs PyTorch, which is not installed: pip install torch")
    from gg.bench._block import BlockMeasurement
    from gg.bench._measure import Measurement

    measurement = Measurement(args) if args.block is None else BlockMeasurement(args)
    try:
        for result in measurement.run():
            results.append(result)
            _save(args.json, results)  # In case the process is killed.
    finally:
        for note in measurement.notes:
            print(note)


def _load(args: argparse.Namespace) -> list[Result]:
    results = [
        r
        for path in args.load
        for r in _results.load(path)
        if _workloads.is_chosen(r.name, r.suite, r.form, args) and args.format in (None, r.format)
    ]
    if not results:
        raise gg.ArgumentError("the files hold no figures that match these options")
    table = Table((r.name for r in results), ["torch", *_results.contestants_of(results)])
    for (machine, format), run in itertools.groupby(results, lambda r: (r.machine, r.format)):
        print(f"{machine}, {format}".lstrip(", "), table.header(), *map(table.row, run), sep="\n")
    _save(args.json, results)
    return results


def _check_gg(results: list[Result]) -> None:
    """Raise unless gg ran on each workload, and was right there with each of its configs."""
    for result in results:
        wrong = {name for name, us in result.us.items() if us is None} - {"torch", "loop"}
        if wrong or "gg" not in result.us:
            fault = "a wrong" if wrong else "no"
            raise gg.Error(f"gg gave {fault} result for {result.name}, {result.form}")


def _run(args: argparse.Namespace) -> int:
    _choose_files(args)
    files = [path for path in (args.json, args.plot) if path]
    for path in files:
        _check_writable(path)

    results, status = _load(args) if args.load else [], 0
    try:
        if not args.load:
            _measure(args, results)
    except KeyboardInterrupt:
        if not results:
            raise
        _save(args.json, results)  # It may have cut a write short.
        status = INTERRUPTED
    if not results:
        raise gg.Error("nothing could be timed")
    print("\n" + _results.summarise(results))
    if args.plot:
        args.plot.write_text(Chart(results).draw(), encoding="utf-8")
    print("Wrote", " and ".join(map(str, files)))
    if not args.load:
        _check_gg(results)
    return status


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names and paths may hold anything.
    try:
        sys.exit(_run(_options.parse(arguments)))
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # Python would try to flush, and complain.
    except (gg.Error, OSError) as error:
        sys.exit(f"gg-bench: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
