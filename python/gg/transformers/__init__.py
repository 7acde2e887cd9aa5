"""gg as an experts implementation of Hugging Face transformers."""

import contextlib
import functools

from torch import nn
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from gg._errors import ArgumentError
from gg.transformers import _loading, _models
from gg.transformers._experts import experts_forward
from gg.transformers._packed import packings_of

__all__ = ["register", "set_token_format"]


def register() -> None:
    """Let models take `experts_implementation="gg"`, also with quantized checkpoints and peft."""
    ALL_EXPERTS_FUNCTIONS.register("gg", experts_forward)
    _install()


@functools.cache
def _install() -> None:
    _loading.install()
    _models.install()
    with contextlib.suppress(ImportError):
        from gg.transformers import _peft

        _peft.install()


def set_token_format(model: nn.Module, token_format: str | None) -> None:
    """Choose how tokens meet a model's packed experts.

    Args:
        model: One that was loaded from a quantized checkpoint, or any part of it.
        token_format: "fp8_1x128" or None, as `gg.torch.moe` takes them. Or "auto", which is what a
            checkpoint with dynamic FP8 activations starts with: FP8 on chips with FP8 units, unless
            the model trains or the tokens require grad.
    """
    if token_format not in ("fp8_1x128", "auto", None):
        raise ArgumentError(
            f"token_format must be 'fp8_1x128', 'auto' or None, not {token_format!r}"
        )
    served = [module for module in model.modules() if "down_proj" in packings_of(module)]
    if token_format and not (served and all(map(_loading.takes_fp8_tokens, served))):
        raise ArgumentError("FP8 tokens need a model whose experts are packed as FP8 or MXFP4")
    for module in served:
        vars(module)["gg_token_format"] = token_format
