"""From the parameters that vLLM has loaded to gg's operands.

vLLM keeps a checkpoint's names and encodings, behind the prefixes w13_ and w2_.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gg.torch._encodings import MARKS, UNUSED, Floats, Stored, recognize
from gg.torch._moe._block import Weights
from gg.torch._quantized import assemble


class Projection(NamedTuple):
    """It names the layer's parameters, since vLLM may exchange them or move experts within them."""

    format: str
    names: tuple[str, ...]

    def of(self, layer: nn.Module) -> Weights:
        parts = [getattr(layer, name) for name in self.names]
        weights: Weights = (assemble(self.format, *parts) if self.format else parts[0]).mT
        return weights


def take_over(layer: Any, config: dict[str, Any]) -> tuple[Projection, Projection]:
    """Both projections. It changes nothing where it raises an error."""
    hidden, inner = layer.moe_config.hidden_dim, layer.moe_config.intermediate_size_per_partition
    up_rows = inner * (2 if layer.activation.is_gated else 1)
    shapes = {"w13_": (up_rows, hidden), "w2_": (hidden, inner)}
    found = {prefix: _read(layer, prefix, *shape, config) for prefix, shape in shapes.items()}
    up, down = (_keep(layer, prefix, *one) for prefix, one in found.items())
    return up, down


def _parameters(layer: nn.Module, prefix: str) -> dict[str, Tensor]:
    named = layer.named_parameters(recurse=False)
    own = {name.removeprefix(prefix): one for name, one in named if name.startswith(prefix)}
    return {part: one for part, one in own.items() if part != "bias"}


def _read(
    layer: Any, prefix: str, rows: int, k: int, config: dict[str, Any]
) -> tuple[str, list[Tensor]]:
    # vLLM allocates orders of groups, and GPTQ's zero points, whether or not it loads them.
    unloaded = ("g_idx", "qzeros") if config.get("sym") else ("g_idx",)
    stored = {
        part: one
        for part, one in _parameters(layer, prefix).items()
        if part not in UNUSED and not any(word in part for word in unloaded)
    }
    if not MARKS & stored.keys():
        return "", [stored["weight"]]
    stored = _as_in_a_checkpoint(stored)
    experts = [
        {part: one[e] for part, one in stored.items()} for e in range(layer.local_num_experts)
    ]
    encoding = recognize(prefix + "weight", rows, k, experts[0], config, False)
    if isinstance(encoding, Floats):  # They are read whole, and so where they lie.
        encoding = recognize(prefix + "weight", rows, k, stored, config, False)
        return encoding.format, [read(stored) for read in encoding.readers()]
    return encoding.format, [torch.stack([*map(read, experts)]) for read in encoding.readers()]


def _as_in_a_checkpoint(stored: Stored) -> dict[str, Tensor]:
    """Two of vLLM's loaders rearrange INT4. The result is in compressed-tensors' encoding."""
    if getattr(stored.get("weight_packed"), "is_transposed", False):
        return {part: one.mT for part, one in stored.items()}
    if "qweight" not in stored or stored["qweight"].dtype != torch.uint8:
        return dict(stored)
    found = {"weight_packed": stored["qweight"].view(torch.int32), "weight_scale": stored["scales"]}
    if "qzeros" in stored:
        found["weight_zero_point"] = stored["qzeros"].mT.contiguous().view(torch.int32).mT
    return found


def _keep(layer: nn.Module, prefix: str, format: str, parts: list[Tensor]) -> Projection:
    """A parameter that is a part already stays, with its loader. The others are freed."""

    def identity(tensor: Tensor) -> tuple[Any, ...]:
        return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()

    known = {identity(one): name for name, one in _parameters(layer, prefix).items()}
    names = [known.get(identity(part), f"gg_{number}") for number, part in enumerate(parts)]
    for name in _parameters(layer, prefix).keys() - names:
        delattr(layer, prefix + name)
    for name, part in zip(names, parts, strict=True):
        if not hasattr(layer, prefix + name):
            setattr(layer, prefix + name, nn.Parameter(part.contiguous(), requires_grad=False))
    return Projection(format, tuple(prefix + name for name in names))
