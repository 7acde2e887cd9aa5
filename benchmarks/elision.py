#!/usr/bin/env python3
"""What padding elision is worth: the same products with the pass on and off."""

import torch

import workloads
from race import race, with_choices
from workloads import Workload

# An expert-parallel rank's buffer: sized for the worst routing, and 2048 rows of it in use.
SPARE_ROWS = Workload(
    "spare-rows", "train", 2048, 4096, 17408, [299, 254, 158, 278, 167, 343, 263, 286]
)
DEFAULT = ["spare-rows", "qwen3-next.up", "qwen3-30b.down", "gpt-oss-20b.up.1k"]
VARIANTS = {"elided": {"keep_padding": False}, "padded": {"keep_padding": True}}


def main() -> None:
    cases = workloads.cases(workloads.parser(__doc__, DEFAULT).parse_args(), [SPARE_ROWS])
    workloads.compile_ahead(cases, VARIANTS)
    print(workloads.describe_machine())
    print(f"{'':32}{'elided us':>11}{'padded us':>11}{'speed-up':>10}")
    for workload, form in cases:
        elided, padded = race(workload.rotation(form), with_choices(VARIANTS)).values()
        torch.cuda.empty_cache()
        if elided is None or padded is None:
            raise SystemExit(f"{workload.name} {form}: a result is wrong")
        figures = f"{elided:11.1f}{padded:11.1f}{padded / elided:10.2f}"
        print(f"{workload.name:26}{form:6}{figures}", flush=True)


if __name__ == "__main__":
    main()
