"""The command line of gg-bench."""

import argparse
import os
import re
from pathlib import Path

import gg
from gg.bench import _workloads

DESCRIPTION = """\
Time gg beside what PyTorch offers, on the GPU if there is one, and check each result.

  torch  torch._grouped_mm
  loop   one dense product for each group, with the counts on the host
  bmm    no rival but a ceiling: the dense product of as many rows, spread evenly
"""
EXAMPLES = """\
examples:
  gg-bench                                                  real models' shapes
  gg-bench --groups 64 --rows 256 32768 -k 2048 -n 1536     your own
  gg-bench --suite decode --format mxfp4
  gg-bench --block qwen3-30b --tokens 1 256                 a whole expert block, in each format
  gg-bench --form fwd --config band=4 --config cluster=1    gg again as c1 and c2, with these pinned
  gg-bench --load bf16.json fp8.json --plot speed.svg

The exit status is 1 if gg gives a wrong result or none, 2 for bad options, and 130 after Ctrl-C.
"""


def config(text: str) -> dict[str, int | str]:
    if not re.fullmatch(r"\w+=\w+(,\w+=\w+)*", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE,... with words and numbers")
    pairs = (entry.split("=") for entry in text.split(","))
    flags: dict[str, int | str] = {"true": True, "false": False}
    return {key: int(value) if value.isdigit() else flags.get(value, value) for key, value in pairs}


def counts(text: str) -> list[int]:
    return [int(count) for count in text.split(",")]


def _same_file(first: str | Path | None, second: Path | None) -> bool:
    return bool(first and second and os.path.realpath(first) == os.path.realpath(second))


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "gg-bench",
        usage="%(prog)s [options]",
        description=DESCRIPTION,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gg-bench {gg.__version__}")
    _workloads.add_options(parser.add_argument_group("workloads"))

    add = parser.add_argument_group("your own sizes").add_argument
    add("-k", "--k", type=int, help="the features of a token")
    add("-n", "--n", type=int, help="the features of its result")
    add("--groups", type=int, metavar="G")
    add("--rows", type=int, nargs="+", help="in all groups together; one workload for each")
    add("--routing", choices=_workloads.ROUTINGS, help="how rows fall; by default skewed")
    add("--counts", type=counts, metavar="A,B,...", help="each group's rows, for --groups")

    add = parser.add_argument_group(
        "a whole expert block, where torch is transformers"
    ).add_argument
    add(
        "--block",
        nargs="*",
        metavar="MODEL",
        help=f"{', '.join(_workloads.MODELS)}, or EXPERTS,TOP,HIDDEN,INNER",
    )
    add("--tokens", type=int, nargs="+", metavar="T")

    add = parser.add_argument_group("timing").add_argument
    add(
        "--format",
        choices=_workloads.BLOCK_FORMATS,
        help="quantize for gg; the others stay on bf16",
    )
    add("--loop", action=argparse.BooleanOptionalAction, default=True, help="race the loop too")
    add(
        "--config",
        type=config,
        action="append",
        default=[],
        metavar="KEY=VALUE,...",
        help="race gg once more, with these of the compiler's choices pinned",
    )
    add("--sustained", action="store_true", help="long turns, so each pays for its own power")
    add("--turns", type=int, help="for each contestant; fewer are noisier")

    add = parser.add_argument_group("files (by default a new gg-bench.json and .svg)").add_argument
    add("--json", type=Path, metavar="FILE", help="write every figure here")
    add("--plot", type=Path, metavar="FILE.svg", help="draw the speed-ups here")
    add("--load", type=Path, nargs="+", metavar="FILE", help="show saved figures; time nothing")

    args = parser.parse_args(arguments)
    args.own = any(
        size is not None
        for size in (args.k, args.n, args.groups, args.rows, args.routing, args.counts)
    )
    timed = args.own or args.workloads or args.config or args.sustained or args.turns is not None
    if args.load and (timed or not args.loop):
        parser.error(
            "--load times nothing; only --suite, --form, --only and --format choose for it"
        )
    chosen = args.own or args.workloads or args.config or args.suite or args.form or any(args.only)
    if args.block is not None and (chosen or args.load):
        parser.error(
            "--block takes only --tokens, --format, --turns, --sustained and files to write"
        )
    if args.tokens and (
        args.block is None or not all(0 < count <= 1 << 20 for count in args.tokens)
    ):
        parser.error("--tokens needs --block, and counts from 1 to 1048576")
    if args.format == "bf16" and args.block is None and not args.load:
        args.format = None
    if args.own and args.workloads:
        parser.error("give --workloads or your own sizes, not both")
    if args.own and None in (args.k, args.n, args.counts or args.groups, args.counts or args.rows):
        parser.error("your own sizes need -k and -n, and either --groups and --rows, or --counts")
    if args.counts and (args.routing or args.groups not in (None, len(args.counts))):
        parser.error("--counts already says how many groups there are, and how the rows fall")
    if args.form not in (None, "fwd") and (args.format or args.suite not in (None, "train")):
        parser.error(f"{'--format' if args.format else args.suite} times the forward form only")
    if args.turns is not None and not 0 < args.turns <= 10_000:
        parser.error("--turns must be from 1 to 10000")
    if args.plot and args.plot.suffix.lower() not in ("", ".svg"):
        parser.error(f"the plot is written as SVG, so its name cannot end in {args.plot.suffix}")
    if any(_same_file(args.plot, path) for path in (args.json, *(args.load or ()))):
        parser.error(f"the plot would replace the figures in {args.plot}")
    if any(_same_file(args.workloads, path) for path in (args.json, args.plot)):
        parser.error(f"the results would replace the workloads in {args.workloads}")
    args.form = "fwd" if args.format else args.form
    return args
