"""The arguments of an expert block, and the check that they fit together."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._checks import (
    FLOAT_TYPES,
    INDEX_TYPES,
    MAX_EXTENT,
    require_dense,
    require_type,
)
from gg.torch._quantized import Quantized, check_quantized, join

Weights = Tensor | Quantized


class Needs(NamedTuple):
    """Which gradients are wanted. They come in this order everywhere."""

    x: bool = False
    weights: bool = False
    w_up: bool = False
    w_down: bool = False
    bias_up: bool = False
    bias_down: bool = False


class Block(NamedTuple):
    """The operators' arguments, in their order. A `Quantized` is spread over four of them."""

    x: Tensor
    weights: Tensor
    w_up: Tensor
    w_down: Tensor
    bias_up: Tensor | None
    bias_down: Tensor | None
    ids: Tensor
    up_scale: Tensor | None
    up_factor: Tensor | None
    down_scale: Tensor | None
    down_factor: Tensor | None
    up_kind: str
    down_kind: str
    activation: str
    """A name, with ".interleaved" where that applies, or a traced function in JSON."""

    @property
    def up(self) -> Weights:
        return join(self.up_kind, self.w_up, self.up_scale, self.up_factor)

    @property
    def down(self) -> Weights:
        return join(self.down_kind, self.w_down, self.down_scale, self.down_factor)

    def check(self) -> None:
        check_block(self.x, self.ids, self.weights, self.up, self.down, *self[4:6])


TENSORS = Block._fields.index("up_kind")


def check_block(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    w_up: Weights,
    w_down: Weights,
    bias_up: Tensor | None,
    bias_down: Tensor | None,
) -> None:
    """Raise an error that names the cause unless they fit together. Sizes may be symbolic."""
    _check_tensor("x", x, FLOAT_TYPES, x)
    _check_tensor("expert_ids", ids, INDEX_TYPES, x)
    _check_tensor("expert_weights", weights, FLOAT_TYPES, x)
    for name, w in (("w_up", w_up), ("w_down", w_down)):
        if isinstance(w, Quantized):
            _check_tensor(name, w.data, (w.data.dtype,), x)
            check_quantized(w, f"{name}: ")
        else:
            _check_tensor(
                name, w, (x.dtype,), x, "; give it the type of x, or call under torch.autocast"
            )

    tokens, choices, up, down = x.shape, ids.shape, w_up.shape, w_down.shape
    if not tokens or not choices or tokens[:-1] != choices[:-1] or weights.shape != choices:
        raise ArgumentError(
            "x must be [..., hidden], and expert_ids and expert_weights both [..., top], but they "
            f"are {list(tokens)}, {list(choices)} and {list(weights.shape)}"
        )
    if not _fit(tokens[-1], up, down):
        swapped = [(*shape[:-2], *shape[-2:][::-1]) for shape in (up, down)]
        raise ArgumentError(
            f"for x of {list(tokens)}, w_up must be [experts, {tokens[-1]}, inner or 2 inner] and "
            f"w_down [experts, inner, {tokens[-1]}], but they are {list(up)} and {list(down)}"
            + ("; pass their `.mT`" if _fit(tokens[-1], *swapped) else "")
        )
    if 0 in (*down, choices[-1]):
        raise ArgumentError(
            f"only the number of tokens may be 0, but w_down is {list(down)} and "
            f"expert_ids is {list(choices)}"
        )
    for name, bias, shape in (("bias_up", bias_up, up), ("bias_down", bias_down, down)):
        if bias is not None:
            _check_tensor(name, bias, FLOAT_TYPES, x)
            if bias.shape != (shape[0], shape[2]):
                wanted = [shape[0], shape[2]]
                raise ArgumentError(f"{name} must have shape {wanted}, not {list(bias.shape)}")
    if not torch.compiler.is_compiling() and ids.numel() > MAX_EXTENT:
        raise ArgumentError(f"expert_ids is {list(choices)}, past the limit of {MAX_EXTENT} ids")


def _fit(hidden: int, up: tuple[int, ...], down: tuple[int, ...]) -> bool:
    return (
        len(up) == len(down) == 3
        and up[0] == down[0]
        and up[1] == down[2] == hidden
        and (up[2] == 2 * down[1] or up[2] == down[1])
    )


def _check_tensor(
    name: str, tensor: Any, types: tuple[torch.dtype, ...], x: Tensor, hint: str = ""
) -> None:
    require_dense(name, tensor)
    require_type(name, tensor.dtype, types, hint)
    if tensor.device != x.device:
        raise ArgumentError(f"{name} is on {tensor.device}, but x is on {x.device}")
