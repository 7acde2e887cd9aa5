"""gg-bench, on sizes too small to say anything about speed."""

import json
import re
import xml.etree.ElementTree as ET

import pytest
import torch

from gg.bench import _contest, _workloads
from gg.bench._program import main
from support import GROUPS, K, N

SIZES = ("--groups", GROUPS, "--rows", 8 * GROUPS, "-k", K, "-n", N, "--turns", 1)
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs it in an empty folder, and gives its exit status or last message, and its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        return exit.value.code, printed.out + printed.err

    return run


def saved(name="w", suite="train", **us):
    return {"name": name, "suite": suite, "form": "fwd", "flops": 10**9, "bytes": 10**6, "us": us}


def test_own_sizes_give_a_table_figures_and_a_plot(bench, tmp_path):
    status, output = bench(*SIZES, "--suite", "train")
    assert status == 0 and "WRONG" not in output
    assert re.search(r"3/3 +g6.m48.k136.n296 +wgrad +[\d.]+ +[\d.]+x( +[\d.]+){4} +.FLOP/s", output)
    figures = json.loads((tmp_path / "gg-bench.json").read_text())
    assert [record["form"] for record in figures] == ["fwd", "dgrad", "wgrad"]
    assert list(figures[0]["us"]) == ["torch", "loop", "bmm", "gg"]
    assert figures[0]["flops"] == 2 * 8 * GROUPS * K * N

    assert bench("--load", "gg-bench.json")[0] == 0
    assert (tmp_path / "gg-bench-2.svg").read_text() == (tmp_path / "gg-bench.svg").read_text()


def test_pinned_choices(bench):
    pins = ("--config", "band=2,split=fixed,shorten=false", "--config", "band=999")
    status, output = bench(*SIZES, "--no-loop", *pins)
    assert status == 0 and "loop" not in output
    assert "c2 is left out (-) where it says: config's band must be" in output
    assert re.search(r"decode .* c1 \d", output)


@pytest.mark.parametrize("format", _workloads.FORMATS)
def test_formats(bench, tmp_path, format):
    status, output = bench(*SIZES, "--format", format, "--config", "band=2", "--json", "a.json")
    assert status == 0 and re.search(format + r" decode .* gg \d.* c1 \d", output)
    assert json.loads((tmp_path / "a.json").read_text())[0]["format"] == format


def test_a_wrong_result_is_not_timed(bench, monkeypatch):
    right = _contest.product
    monkeypatch.setattr(_contest, "product", lambda p: lambda: right(p)().roll(1, 0))
    status, output = bench(*SIZES)
    assert status == "gg-bench: gg gave a wrong result for g6.m48.k136.n296, fwd"
    assert "WRONG" in output


def test_the_loop_stands_in_where_torch_refuses(bench, monkeypatch):
    def refuse(*arguments, **options):
        raise RuntimeError("too many groups")

    monkeypatch.setattr(torch, "_grouped_mm", refuse)
    status, output = bench(*SIZES)
    assert status == 0 and "torch is left out (-) where it says: too many groups" in output
    assert re.search(r"decode +loop 1.00 .* gg \d", output)


def test_an_interrupt_keeps_what_was_measured(bench, monkeypatch, tmp_path):
    def interrupted(problem):
        if problem.form != "fwd":
            raise KeyboardInterrupt
        return _contest.loop(problem)

    monkeypatch.setattr(_contest, "pytorch", interrupted)
    assert bench(*SIZES, "--suite", "train")[0] == 130
    assert len(json.loads((tmp_path / "gg-bench.json").read_text())) == 1
    assert (tmp_path / "gg-bench.svg").exists()


def test_sizes_past_the_memory_are_left_out(bench):
    status, output = bench("--groups", 8, "--rows", 2**30, "-k", 4096, "-n", 4096)
    assert status and "needs more memory than is free" in output


def test_bars_are_as_long_as_the_mean_speed_up(bench, tmp_path):
    records = [saved(torch=8, gg=us, bmm=1) for us in (1, 4) * 7]
    records.append(saved(suite="<&\0>", torch=1, gg=None))
    (tmp_path / "in.json").write_text(json.dumps(records), encoding="utf-8-sig")
    status, output = bench("--load", "in.json", "--plot", "out.svg")
    assert status == 0 and "gg 4.00 (2.00)   bmm 8.00 (8.00)" in output
    plot = ET.parse(tmp_path / "out.svg")
    gg, bmm = (float(bar.get("width")) for bar in plot.findall(SVG + "rect")[-2:])
    assert bmm == pytest.approx(2 * gg, rel=1e-3)
    assert len(plot.findall(SVG + "circle")) == 28
    assert "<&\\x00>" in [text.text for text in plot.findall(SVG + "text")]


def test_saved_figures_can_be_chosen_from(bench, tmp_path):
    records = [saved(name, suite, torch=2, gg=1) for name in "ab" for suite in ("train", "decode")]
    (tmp_path / "in.json").write_text(json.dumps(records))
    assert bench("--load", "in.json", "--suite=decode", "--only=b", "--json=out.json")[0] == 0
    (kept,) = json.loads((tmp_path / "out.json").read_text())
    assert (kept["name"], kept["suite"]) == ("b", "decode")


def test_a_name_that_the_terminal_cannot_show(bench, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([saved("a\udc80", torch=2, gg=1)]))
    status, output = bench("--load", "in.json")
    assert status == 0 and "a\\udc80" in output


@pytest.mark.parametrize(
    "arguments, contents, message",
    [
        (("-k", 8), None, "need -k and -n, and either"),
        (("-k", 8, "-n", 0, "--counts", "1,2"), None, "n is 0, but must be"),
        (("-k", 8, "-n", 8, "--counts", "9,-2"), None, "none negative"),
        (("-k", 8, "-n", 8, "--counts", "5,5", "--rows", 9), None, "add up to 10"),
        (("-k", 8, "-n", 8, "--groups", 10**9, "--rows", 9), None, "1 to 65536 groups"),
        (("--config", "band"), None, "is not KEY=VALUE"),
        (("--config", "a b=1"), None, "is not KEY=VALUE"),
        (("--suite", "decode", "--form", "wgrad"), None, "decode times the forward form only"),
        (("--workloads", "Standard"), None, "nor one of the sets standard"),
        (("--load", "in.json", "--turns", 3), [], "--load times nothing"),
        (("--only", "nothing"), None, "no workload matches"),
        (("--format", "fp8", "--form", "wgrad"), None, "forward form only"),
        (("--plot", "a.png"), None, "written as SVG"),
        (("--json", "absent/a.json"), None, "No such file or directory"),
        (("--json", "a.svg", "--plot", "b/../a.svg"), None, "would replace the figures"),
        (("--workloads", "in.json", "--json", "in.json"), [], "would replace the workloads"),
        (("--workloads", "in.json"), [{"name": "a"}], "must hold a JSON list"),
        (("--load", "in.json"), {"a": 1}, "is not what gg-bench --json writes"),
        (("--load", "in.json"), [saved(gg=-1)], "is not a positive number"),
        (("--load", "in.json"), [], "hold no figures"),
        (("--load", "in.json"), [saved(gg=1)], "nothing to plot"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(bench, tmp_path, arguments, contents, message):
    (tmp_path / "in.json").write_text(json.dumps(contents))
    status, output = bench(*arguments)
    assert status and message in f"{status}{output}"
    assert [path.name for path in tmp_path.iterdir()] == ["in.json"]


def test_routings():
    assert _workloads.route(64, 8, "even") == [8] * 8
    hot, skewed = _workloads.route(1000, 128, "hot"), _workloads.route(1000, 128)
    assert sum(hot) == sum(skewed) == 1000
    assert max(hot) >= 950 and 20 < max(skewed) < 100


def test_the_sets_that_come_with_it_are_sound():
    assert [len(_workloads.read(name)) for name in ("standard", "unusual", "small")] == [22, 12, 3]


def test_control_codes_in_names_reach_neither_the_terminal_nor_the_plot(bench, tmp_path):
    code = "\x1b]0;\x07\x9b\u202e"
    record = saved("w" + code, "s" + code, torch=2, gg=1, **{"c" + code: 3})
    (tmp_path / "a.json").write_text(
        json.dumps([record | dict.fromkeys(("form", "format", "machine"), code)])
    )
    status, output = bench("--load", "a.json", "--plot", "a.svg")
    assert status == 0 and "w\\x1b]0;" in output
    for text in (output, "".join(ET.parse(tmp_path / "a.svg").getroot().itertext())):
        assert text.replace("\n", "").isprintable()


def test_a_block_in_each_format(bench, tmp_path):
    status, text = bench("--block", "4,2,128,64", "--tokens", 2, "--turns", 1)
    assert status == 0 and "WRONG" not in text and "transformers' experts" in text
    results = json.loads((tmp_path / "gg-bench.json").read_text())
    assert [r["format"] for r in results] == ["bf16", "fp8", "mxfp4", "nvfp4", "int4"]
    assert [r["format"] for r in results if r["us"].get("gg-a8")] == ["fp8", "mxfp4"]
    assert all(r["us"]["torch"] and r["us"]["gg"] for r in results)
    assert bench("--load", "gg-bench.json", "--format", "int4")[0] == 0


def test_a_block_that_cannot_be_timed(bench):
    assert "EXPERTS,TOP,HIDDEN,INNER" in bench("--block", "4,5,8,8")[0]
    assert "more memory" in bench("--block", "60000,1,999999,999999")[1]
    assert bench("--block", "--suite", "decode")[0] == bench("--tokens", 1)[0] == 2
