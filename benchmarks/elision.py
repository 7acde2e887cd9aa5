#!/usr/bin/env python3
"""What padding elision is worth: the same products with the pass on and off."""

import argparse

import torch

from gg.bench import _workloads
from gg.bench._contest import contest, with_choices
from gg.bench._problem import compile_ahead, describe_machine, rotation
from gg.bench._workloads import Workload

# An expert-parallel rank's buffer: sized for the worst routing, and 2048 rows of it in use.
SPARE_ROWS = Workload(
    "spare-rows", "train", 2048, 4096, 17408, [299, 254, 158, 278, 167, 343, 263, 286]
)
DEFAULT = ["spare-rows", "qwen3-next.up", "qwen3-30b.down", "gpt-oss-20b.up.1k"]
VARIANTS = {"elided": {"keep_padding": False}, "padded": {"keep_padding": True}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _workloads.add_options(parser, DEFAULT)
    args = parser.parse_args()
    cases = _workloads.choose([SPARE_ROWS, *_workloads.read(args.workloads or "standard")], args)
    compile_ahead(cases, VARIANTS)
    print(describe_machine())
    print(f"{'':32}{'elided us':>11}{'padded us':>11}{'speed-up':>10}")
    for workload, form in cases:
        us, notes = contest(rotation(workload, form), with_choices(VARIANTS))
        elided, padded = map(us.get, VARIANTS)
        torch.cuda.empty_cache()
        if elided is None or padded is None:
            raise SystemExit(f"{workload.name} {form}: {'; '.join(notes) or 'a result is wrong'}")
        figures = f"{elided:11.1f}{padded:11.1f}{padded / elided:10.2f}"
        print(f"{workload.name:26}{form:6}{figures}", flush=True)


if __name__ == "__main__":
    main()
