"""vLLM finds the plugin as it does once gg is installed. The tests use a GPU if there is one."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
import tomllib
import torch
import vllm.platforms

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "benchmarks"), str(ROOT / "test" / "python")]
os.environ |= {"GG_VLLM": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
os.environ["VLLM_USE_FLASHINFER_SAMPLER"] = "0"

if not torch.cuda.is_available():
    from vllm.platforms.cpu import CpuPlatform
    from vllm.platforms.interface import DeviceCapability

    CpuPlatform.get_device_capability = staticmethod(lambda device_id=0: DeviceCapability(9, 0))
    vllm.platforms.current_platform = CpuPlatform()
    from vllm.model_executor.layers.fused_moe.modular_kernel import FusedMoEExperts

    # A method chooses one of vLLM's kernels as it is made, and PyPI's wheel has none for the CPU.
    for kind in FusedMoEExperts, *FusedMoEExperts.__subclasses__():
        kind.is_supported_config = staticmethod(lambda *_: (True, None))


@pytest.fixture(scope="session", autouse=True)
def config():
    from vllm.plugins import load_general_plugins

    from vllm_setup import one_rank

    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        (found := Path(folder, "gg_compiler-0.dist-info")).mkdir()
        lines = (f"[{group}]\n{k} = {v}\n" for group in groups for k, v in groups[group].items())
        (found / "entry_points.txt").write_text("".join(lines))
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", folder + os.pathsep + os.environ.get("PYTHONPATH", ""))
        load_general_plugins()
        with one_rank(8) as shared:
            yield shared


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
