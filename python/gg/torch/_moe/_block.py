"""The arguments of an expert block."""

from typing import Any, NamedTuple

from torch import Tensor

from gg.torch._quantized import Quantized, join, take_apart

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
    """It ends in "+" and the tokens' format, if they have one."""
    activation: str
    """A name, with ".interleaved" where that applies, or a traced function in JSON."""

    @property
    def up(self) -> Weights:
        return join(self.up_kind, self.w_up, self.up_scale, self.up_factor)

    @property
    def down(self) -> Weights:
        return join(
            self.down_kind.partition("+")[0], self.w_down, self.down_scale, self.down_factor
        )


def fields_of(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    w_up: Weights,
    w_down: Weights,
    *biases: Tensor | None,
    tokens: str | None = None,
) -> tuple[Any, ...]:
    """All of a `Block`'s but the activation, from the order of `moe`'s arguments."""
    up_kind, up, up_scale, up_factor = take_apart(w_up)
    down_kind, down, down_scale, down_factor = take_apart(w_down)
    scales = up_scale, up_factor, down_scale, down_factor
    return (
        x,
        weights,
        up,
        down,
        *biases,
        ids,
        *scales,
        up_kind,
        f"{down_kind}+{tokens}" if tokens else down_kind,
    )


TENSORS = Block._fields.index("up_kind")
