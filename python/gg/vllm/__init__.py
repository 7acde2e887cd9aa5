"""A plugin for vLLM. With `GG_VLLM=1`, gg runs the expert layers that it can serve."""

import os


def register() -> None:
    """vLLM calls this in each of its processes, so unless it is switched on it imports nothing."""
    if os.environ.get("GG_VLLM", "") not in ("", "0"):
        from gg.vllm._method import install

        install()
