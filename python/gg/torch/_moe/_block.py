"""The arguments of an expert block."""

import math
from typing import Any, NamedTuple

from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._quantized import Quantized, join, take_apart

Weights = Tensor | Quantized
Pair = tuple[Tensor, Tensor]
_NO_PAIR = None, None


class Given(NamedTuple):
    """As the user has them. Rows that have been dispatched have `offs` in place of `ids`."""

    x: Tensor
    ids: Any
    weights: Any
    w_up: Any
    w_down: Weights
    bias_up: Tensor | None
    bias_down: Tensor | None
    lora_up: Any = None
    lora_down: Any = None
    token_format: str | None = None
    offs: Any = None
    """Or the counts, if `x` has three dimensions."""

    def changed(self, **fields: Any) -> "Given":
        """What `_replace` makes, Dynamo cannot carry across a graph break."""
        return Given(*[fields.get(name, getattr(self, name)) for name in self._fields])

    @property
    def ups(self) -> tuple[Weights, ...]:
        """The gate, if it is a tensor of its own, and the rest."""
        return self.w_up if isinstance(self.w_up, tuple) else (self.w_up,)

    @property
    def rows(self) -> int:
        return math.prod(self.x.shape[:-1] if self.ids is None else self.ids.shape)


class Block(NamedTuple):
    """In the library's order. Those before `ids` have gradients."""

    x: Tensor
    weights: Tensor | None
    w_up: Tensor
    w_down: Tensor
    bias_up: Tensor | None
    bias_down: Tensor | None
    w_gate: Tensor | None
    up_a: Tensor | None
    up_b: Tensor | None
    down_a: Tensor | None
    down_b: Tensor | None
    ids: Tensor | None
    offs: Tensor | None
    up_scale: Tensor | None
    up_factor: Tensor | None
    down_scale: Tensor | None
    down_factor: Tensor | None
    gate_scale: Tensor | None
    gate_factor: Tensor | None
    up_kind: str
    down_kind: str
    token_format: str
    activation: str
    """A name, with ".interleaved" where that applies, or a traced function in JSON."""

    @property
    def up(self) -> Weights:
        return join(self.up_kind, self.w_up, self.up_scale, self.up_factor)

    @property
    def down(self) -> Weights:
        return join(self.down_kind, self.w_down, self.down_scale, self.down_factor)

    @property
    def columns(self) -> int:
        return self.up.shape[2] * (1 if self.w_gate is None else 2)


GRADIENTS, TENSORS = Block._fields.index("ids"), Block._fields.index("up_kind")


def fields_of(given: Given, activation: str) -> tuple[Any, ...]:
    """Those of a `Block`."""
    x, ids, weights, w_up, w_down, bias_up, bias_down, lora_up, lora_down, tokens, offs = given
    up_kind, up, up_scale, up_factor = take_apart(w_up[1] if type(w_up) is tuple else w_up)
    down_kind, down, down_scale, down_factor = take_apart(w_down)
    gate = gate_scale = gate_factor = None
    if type(w_up) is tuple:
        gate_kind, gate, gate_scale, gate_factor = take_apart(w_up[0])
        if gate_kind != up_kind:
            raise ArgumentError(
                f"gate and up must be stored alike, not as {gate_kind or 'plain values'} "
                f"and {up_kind or 'plain values'}"
            )
    return (
        *(x, weights, up, down, bias_up, bias_down, gate),
        *(lora_up or _NO_PAIR),
        *(lora_down or _NO_PAIR),
        *(ids, offs, up_scale, up_factor, down_scale, down_factor, gate_scale, gate_factor),
        *(up_kind, down_kind, tokens or "", activation),
    )
