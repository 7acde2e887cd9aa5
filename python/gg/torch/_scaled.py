"""`scaled_grouped_mm`: PyTorch's recipes and layouts of scales, as `Quantized` operands."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ScalingType, SwizzleType

from gg._errors import ArgumentError
from gg.torch._checks import INDEX_TYPES, either, require_tensors
from gg.torch._formats import E2M1_PAIRS, FORMATS, TILE_BLOCKS, TILE_ROWS, ceil_div, reshaped
from gg.torch._group_tiles import unswizzle_groups
from gg.torch._products import grouped_mm
from gg.torch._quantized import Quantized, assemble

# For FP8 data, and for FP4.
_FORMATS = {
    "TensorWise": ("fp8_tensor", None),
    "RowWise": ("fp8_row", None),
    "BlockWise1x128": ("fp8_1x128", None),
    "BlockWise128x128": ("fp8_128x128", None),
    "BlockWise1x32": ("mxfp8", "mxfp4"),
    "BlockWise1x16": (None, "nvfp4"),
}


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
    require_tensors(("mat_a", "mat_b", "offs"), (mat_a, mat_b, offs))
    for name, tensor in (("mat_a", mat_a), ("mat_b", mat_b)):
        if tensor.dim() not in (2, 3):
            raise ArgumentError(f"{name} must be 2-D or 3-D, but has shape {list(tensor.shape)}")
        if tensor.dim() == 2 and (offs is None or offs.dim() != 1 or offs.dtype not in INDEX_TYPES):
            raise ArgumentError(f"{name} is 2-D, so offs must be int32 or int64 of shape [G]")
        if offs is not None and offs.device != tensor.device:
            raise ArgumentError(f"offs is on {offs.device}, but {name} is on {tensor.device}")
    _check_contraction(contraction_dim, mat_a.dim(), mat_b.dim())
    ragged_k = mat_a.dim() == mat_b.dim() == 2
    left = _Side("a", mat_a, offs, ragged_k).quantized(scale_a, scale_recipe_a, swizzle_a)
    right = _Side("b", mat_b.mT, offs, ragged_k).quantized(scale_b, scale_recipe_b, swizzle_b)
    return grouped_mm(left, right.mT, offs=offs, bias=bias, out_dtype=output_dtype)


def _check_contraction(dims: Any, rank_a: int, rank_b: int) -> None:
    allowed = [[of_a, of_b] for of_a in (-1, rank_a - 1) for of_b in (-2, rank_b - 2)]
    if _listed(dims) and _listed(dims) not in allowed:
        raise ArgumentError(f"contraction_dim must be (-1, -2), not {dims!r}")


class _Side:
    """An operand, as `[..., rows, K]`."""

    def __init__(self, letter: str, data: Tensor, offs: Any, ragged_k: bool) -> None:
        self.letter, self.data, self.offs, self.ragged_k = letter, data, offs, ragged_k
        self.packed = data.dtype in E2M1_PAIRS
        *self.leading, self.rows, columns = data.shape
        self.k = 2 * columns if self.packed else columns
        self.groups = self.leading[0] if self.leading else offs.shape[0]

    def quantized(self, scales: Any, recipes: Any, swizzles: Any) -> Quantized:
        scales, swizzles = _listed(scales), _names(swizzles, SwizzleType, f"swizzle_{self.letter}")
        recipes = _names(recipes, ScalingType, f"scale_recipe_{self.letter}")
        require_tensors([f"scale_{self.letter}"] * len(scales), scales, len(scales))
        if not scales or len(scales) != len(recipes) or recipes[1:] not in ([], ["TensorWise"]):
            raise ArgumentError(
                f"scale_recipe_{self.letter} needs a recipe for each of the {len(scales)} scales: "
                f"one, or one and then TensorWise, not {recipes}"
            )
        scale, factor = scales[0], self._factor(scales[1]) if len(scales) > 1 else None
        kind = _FORMATS[recipes[0]][1 if self.packed else 0]
        if kind is None:
            raise ArgumentError(
                f"mat_{self.letter} is {self.data.dtype}, which has no {recipes[0]}"
            )
        for given, recipe, name in zip(scales, recipes, (kind, "fp8_tensor"), strict=False):
            if given.device != self.data.device or given.dtype not in FORMATS[name].scale_types:
                raise ArgumentError(
                    f"scale_{self.letter} must be {either(FORMATS[name].scale_types)} on "
                    f"{self.data.device} for {recipe}, not {given.dtype} on {given.device}"
                )
        swizzled = swizzles[0] == "SWIZZLE_32_4_4" if swizzles else None
        if FORMATS[kind].can_swizzle:
            kind, scale = self._small_blocks(kind, scale, swizzled)
        elif swizzled:
            raise ArgumentError(f"scale_{self.letter} cannot be swizzled for {recipes[0]}")
        elif kind == "fp8_row":
            kind, scale = self._row_wise(scale)
        elif kind == "fp8_tensor":
            scale, factor = self._tensor_wise(self._factor(scale), factor)
        else:
            scale = self._large_blocks(kind, scale)
        return assemble(kind, self.data, scale, factor)

    def _factor(self, scale: Tensor) -> Tensor:
        if scale.numel() not in (1, self.groups):
            raise self._refusal(scale, "TensorWise", f"[1] or {[self.groups]}")
        return scale.flatten()

    def _tensor_wise(self, scale: Tensor, factor: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if scale.numel() == 1:
            return scale[0].expand(self.leading), factor
        if self.leading:
            return scale, factor
        return scale.new_ones(()), scale if factor is None else scale * factor

    def _row_wise(self, scale: Tensor) -> tuple[str, Tensor]:
        shape = [*self.leading, self.rows]
        # What a reduction with keepdim leaves.
        kept = [*shape, 1] if self.letter == "a" else [*self.leading, 1, self.rows]
        if list(scale.shape) in (shape, kept):
            return "fp8_row", scale.reshape(shape)
        if not self.ragged_k:
            raise self._refusal(scale, "RowWise", shape)
        if list(scale.shape) not in ([self.groups * self.rows], [self.groups, self.rows]):
            raise self._refusal(scale, "RowWise", f"{[self.groups * self.rows]} or {shape}")
        return "fp8_group_row", scale.reshape(self.groups, self.rows)

    def _large_blocks(self, kind: str, scale: Tensor) -> Tensor:
        down, across = FORMATS[kind].scale_grid(self.rows, self.k)
        if kind == "fp8_1x128":
            if list(scale.shape) != (shape := [*self.leading, down, across]):
                raise self._refusal(scale, "BlockWise1x128", shape)
            return scale
        shapes = [[*self.leading, size, down] for size in (ceil_div(across, 4) * 4, across)]
        if list(scale.shape) not in shapes:
            raise self._refusal(scale, "BlockWise128x128", shapes[0])
        return scale.mT[..., :across]

    def _small_blocks(self, kind: str, scale: Tensor, swizzled: bool | None) -> tuple[str, Tensor]:
        format = FORMATS[kind]
        blocks = format.scale_grid(self.rows, self.k)[1]
        plain = [*self.leading, self.rows, blocks]
        down, across, _ = format.scale_tiles(self.rows, self.k)
        padded = [down * TILE_ROWS, across * TILE_BLOCKS]
        size = padded[0] * padded[1]
        if swizzled is None and not torch.version.hip:
            # PyTorch takes the scales of FP4 as swizzled, whatever it is told.
            swizzled = list(scale.shape) != plain
            whole_tiles = self.rows % TILE_ROWS == 0 and blocks % TILE_BLOCKS == 0
            if self.packed and not swizzled and not self.leading and whole_tiles:
                raise ArgumentError(
                    f"swizzle_{self.letter} is needed: scales of shape {plain} fit either layout"
                )
        if not swizzled:
            if torch.version.hip and list(scale.shape) == [*self.leading, size]:
                # There PyTorch swizzles nothing, but still asks for whole tiles.
                scale = reshaped(scale, [*self.leading, *padded])[..., : self.rows, :blocks]
            if list(scale.shape) not in (plain, [*self.leading, self.rows * blocks]):
                raise self._refusal(scale, f"{kind} without a swizzle", plain)
            return kind, reshaped(scale, plain)

        if self.leading:
            if scale.numel() != self.groups * size:
                raise self._refusal(scale, f"swizzled {kind}", [self.groups, size])
            return kind + ".swizzled", reshaped(scale, [-1])
        if scale.numel() < size:
            raise self._refusal(scale, f"swizzled {kind}", f"{padded}, plus the groups' padding")
        ends = ceil_div(self.offs, format.block[1]) if self.ragged_k else self.offs
        return kind, unswizzle_groups(scale, ends, self.rows, blocks, self.ragged_k)

    def _refusal(self, scale: Tensor, recipe: str, wanted: object) -> ArgumentError:
        shape = self.data.shape if self.letter == "a" else self.data.mT.shape
        unit = f" (K is {self.k}: a byte holds two elements)" if self.packed else ""
        return ArgumentError(
            f"for {recipe} and mat_{self.letter} of shape {list(shape)}{unit}, "
            f"scale_{self.letter} must have shape {wanted}, not {list(scale.shape)}"
        )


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
