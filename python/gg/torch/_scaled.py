"""`scaled_grouped_mm`: PyTorch's recipes and layouts of scales."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ScalingType, SwizzleType

from gg._errors import ArgumentError
from gg.torch._checks import require_tensors
from gg.torch._formats import reshaped
from gg.torch._products import grouped_mm
from gg.torch._quantized import Quantized, assemble


def scaled_grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: Tensor | list[Tensor],
    scale_recipe_a: ScalingType | list[ScalingType],
    scale_b: Tensor | list[Tensor],
    scale_recipe_b: ScalingType | list[ScalingType],
    swizzle_a: SwizzleType | list[SwizzleType] | None = None,
    swizzle_b: SwizzleType | list[SwizzleType] | None = None,
    bias: Tensor | None = None,
    offs: Tensor | None = None,
    output_dtype: torch.dtype | None = torch.bfloat16,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    """`torch.nn.functional.scaled_grouped_mm`, in every form and with any pair of recipes.

    `use_fast_accum` changes nothing. docs/formats.md lists each recipe's layout of scales.
    """
    require_tensors(("mat_a", "mat_b"), (mat_a, mat_b))
    if contraction_dim:
        _check_contraction(contraction_dim, mat_a.dim(), mat_b.dim())
    left = _operand("a", mat_a, scale_a, scale_recipe_a, swizzle_a)
    right = _operand(
        "b", mat_b.mT if mat_b.dim() > 1 else mat_b, scale_b, scale_recipe_b, swizzle_b
    )
    return grouped_mm(left, right, offs=offs, bias=bias, out_dtype=output_dtype)


def _check_contraction(dims: Any, rank_a: int, rank_b: int) -> None:
    allowed = [[of_a, of_b] for of_a in (-1, rank_a - 1) for of_b in (-2, rank_b - 2)]
    if _listed(dims) not in allowed:
        raise ArgumentError(f"contraction_dim must be (-1, -2), not {dims!r}")


def _operand(side: str, data: Tensor, scales: Any, recipes: Any, swizzles: Any) -> Quantized:
    """Its format is the recipe, which the library follows."""
    scales, swizzles = _listed(scales), _names(swizzles, SwizzleType, f"swizzle_{side}")
    recipes = _names(recipes, ScalingType, f"scale_recipe_{side}")
    require_tensors([f"scale_{side}"] * len(scales), scales, len(scales))
    if not scales or len(scales) != len(recipes) or recipes[1:] not in ([], ["TensorWise"]):
        raise ArgumentError(
            f"scale_recipe_{side} needs a recipe for each of the {len(scales)} scales: "
            f"one, or one and then TensorWise, not {recipes}"
        )
    if swizzles[:1] == ["SWIZZLE_32_4_4"]:
        arrangement = ".swizzled"
    else:  # Under ROCm PyTorch swizzles nothing, but still asks for whole tiles.
        arrangement = ".padded" if torch.version.hip else "" if swizzles else ".by_shape"
    scales = [scale if scale.dim() <= 4 else reshaped(scale, [-1]) for scale in scales]
    return assemble(recipes[0] + arrangement + (".mT" if side == "b" else ""), data, *scales)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _names(values: Any, enumeration: type, argument: str) -> list[str]:
    for value in _listed(values):
        if not isinstance(value, enumeration):
            raise ArgumentError(
                f"{argument} must be a torch.nn.functional.{enumeration.__name__.lstrip('_')}, "
                f"not {value!r}"
            )
    return [value.name for value in _listed(values)]
