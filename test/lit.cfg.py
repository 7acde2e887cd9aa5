# ruff: noqa: F821
"""lit's configuration. Its features name the tools that are there, and `gpu` a usable card."""

import os
import shlex
import shutil
import subprocess

import lit.formats

config.name = "gg"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "Unit", "python"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.gg_binary_dir, "test")

folders = [os.path.join(config.gg_binary_dir, "bin"), config.llvm_tools_dir, os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(folders)
config.environment["GG_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")

if shutil.which("ptxas"):
    config.available_features.add("ptxas")
if shutil.which("cuobjdump") and shutil.which("nvdisasm"):
    config.available_features.add("cubin-readers")
if subprocess.run(["python3", "-c", "import triton"], capture_output=True).returncode == 0:
    config.available_features.add("triton")
if os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd"):
    config.available_features.add("gpu")

mocks = os.path.join(config.test_exec_root, "mocks")
if os.path.exists(os.path.join(mocks, "libcuda.so.1")):
    config.available_features.add("mock-cuda")

for name, words in {
    "build": [config.gg_binary_dir],
    "cmake": [config.cmake],
    "examples": [os.path.join(config.gg_source_dir, "examples")],
    "fused-kernels": [os.path.join(config.test_source_root, "Inputs", "fused-kernels.mlir")],
    "lib": [os.path.join(config.gg_binary_dir, "lib")],
    "mocks": [mocks],
    "toolchain": config.toolchain,
}.items():
    config.substitutions.append((f"%{{{name}}}", shlex.join(words)))
