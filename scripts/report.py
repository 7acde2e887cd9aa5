"""Sum up the steps of scripts/test and scripts/lint. Each left a status, and perhaps JUnit XML."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def count(step: Path, status: int) -> Counter[str]:
    cases = (
        case for path in step.glob("*.xml") for case in ElementTree.parse(path).iter("testcase")
    )
    counts = Counter(map(outcome, cases))
    if status and not counts["failed"]:  # A linter's finding, a crash or a build error.
        counts["failed"] = 1
    return counts


def describe(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped"))


def main() -> int:
    total: Counter[str] = Counter()
    print()
    for path in sorted(Path(sys.argv[1]).glob("*/status"), key=lambda path: path.stat().st_mtime):
        status, seconds = map(int, path.read_text().split())
        counts = count(path.parent, status)
        total += counts
        verdict = "FAILED" if counts["failed"] else "ok"
        print(f"{path.parent.name:18}{verdict:7}{seconds:5} s {counts.total() or '':6}")
    print(describe(total))
    return int(total["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
