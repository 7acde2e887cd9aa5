"""The wheel that scripts/wheel left in dist/, installed away from the checkout."""

import os
import platform
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

IR = """
func.func @f(%x: tensor<24x16xbf16>, %w: tensor<2x16x16xbf16>) -> tensor<24x16xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [7, 24]
      : tensor<24x16xbf16>, tensor<2x16x16xbf16> -> tensor<24x16xbf16>
  return %y : tensor<24x16xbf16>
}
"""


@pytest.fixture(scope="module")
def wheel():
    (path,) = (Path(__file__).parents[2] / "dist").glob("gg_compiler-*.whl")
    return path


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    """A virtual environment that holds the wheel and nothing else."""
    folder = tmp_path_factory.mktemp("a user's home")
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([*pip, "install", "--no-index", wheel], check=True, env=clean)
    (folder / "f.mlir").write_text(IR)
    return folder


def run(home, *command, **environment):
    environment |= {"PATH": str(home / "bin"), "GG_CACHE_DIR": str(home / "cache")}
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_serves_jax_and_vllm(home):
    code = """
import importlib.metadata, importlib.util, gg._library
assert gg._library.api.ggXlaHandler and importlib.util.find_spec("gg.jax")
(plugin,) = importlib.metadata.entry_points(group="vllm.general_plugins")
plugin.load()()
print(importlib.metadata.requires("gg-compiler"))
"""
    assert 'extra == "jax"' in run(home, "python", "-c", code)


def test_it_serves_any_python_and_is_small(wheel):
    assert "-py3-none-manylinux_" in wheel.name
    assert wheel.stat().st_size < 50e6


@pytest.mark.skipif(
    [*map(int, platform.libc_ver()[1].split("."))] > [2, 36],
    reason="the headers of a later glibc rename functions",
)
def test_it_runs_on_glibc_2_34(wheel):
    assert int(re.search(r"manylinux_2_(\d+)_", wheel.name)[1]) <= 34


def test_the_library_needs_only_the_c_runtime(home):
    (library,) = home.glob("lib/*/site-packages/gg/lib/libgg.so")
    section = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    needed = set(re.findall(r"\(NEEDED\).*\[(lib.*?)\.so", section))
    assert "libc" in needed and needed <= {"libc", "libm", "libgcc_s"}


def test_the_programs_are_on_the_path(home):
    assert "grouped_mm.matmul" in run(home, "gg-opt", "f.mlir")
    assert "error" in run(home, "gg-run", "f.mlir", "--target=cpu")
    run(home, "gg-compile", "f.mlir", "--target=gfx942", "--emit=binary", "-o", "f.hsaco")
    assert (home / "f.hsaco").read_bytes().startswith(b"\x7fELF")


def test_gg_bench_times_and_plots(home):
    sizes = ("--counts", "3,0,20", "-k", "16", "-n", "16", "--turns", "1")
    assert "speed-up" in run(home, "gg-bench", *sizes, PYTHONPATH=sysconfig.get_path("purelib"))
    # Without PyTorch.
    run(home, "gg-bench", "--load", "gg-bench.json", "--plot", "again.svg")
    assert (home / "again.svg").read_text() == (home / "gg-bench.svg").read_text()
    assert list(home.glob("lib/*/site-packages/gg/bench/standard.json"))


def test_the_compiler_needs_no_other_package(home, wheel):
    code = f"import gg; print(gg.__version__, gg.compile({IR!r}, target='sm_90a').plan['target'])"
    assert run(home, "python", "-c", code, GG_PTXAS="").split() == [
        wheel.name.split("-")[1],
        "sm_90a",
    ]


def test_it_runs_under_pytorch(home):
    code = """
import torch, gg.torch
y = gg.torch.grouped_mm(torch.ones(3, 8), torch.ones(1, 8, 8), offs=torch.tensor([2]))
print(gg.__file__, y[:, 0].tolist())
"""
    output = run(home, "python", "-c", code, PYTHONPATH=sysconfig.get_path("purelib"))
    assert output.startswith(str(home)) and output.endswith("[8.0, 8.0, 0.0]\n")
