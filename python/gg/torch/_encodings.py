"""How published checkpoints store one quantized matrix, and the way to gg's formats and back.

A matrix has `rows` outputs and `k` inputs. Its tensors are known by the last part of their names.
Everything here works on meta tensors too, which is how a model learns its parameters' shapes.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._formats import E4M3, as_bytes, ceil_div

Stored = Mapping[str, Tensor]
_BYTES = torch.uint8, torch.int8
_E8M0 = torch.uint8, torch.float8_e8m0fnu
MARKS = frozenset(
    ("qweight", "weight_packed", "weight_scale", "weight_scale_inv", "scale", "blocks")
)
"""A matrix is quantized if it has one of these."""
UNUSED = (
    *("activation_scale", "input_global_scale", "input_scale", "input_zero_point"),
    *("k_scale", "output_scale", "v_scale", "weight_shape"),
)
"""gg's tokens need none of these."""


def refuse(name: str, reason: str) -> NoReturn:
    raise ArgumentError(f"gg cannot serve {name}: {reason}")


def _viewed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`contiguous` leaves the stride of a dimension of 1 as it is, and `view` refuses that."""
    return tensor.clone(memory_format=torch.contiguous_format).view(dtype)


def _nibbles(words: Tensor) -> Tensor:
    pairs = _viewed(words, torch.uint8)
    return torch.stack((pairs & 15, pairs >> 4), -1).flatten(-2)


def _pairs(nibbles: Tensor) -> Tensor:
    return nibbles[..., ::2] | nibbles[..., 1::2] << 4


def _words(nibbles: Tensor) -> Tensor:
    return _viewed(_pairs(F.pad(nibbles, (0, -nibbles.shape[-1] % 8))), torch.int32)


@dataclasses.dataclass
class Encoding:
    """`readers` give the parts of a `Quantized`, and `write` gives the tensors back from them."""

    name: str
    """For errors."""
    rows: int
    k: int
    types: dict[str, tuple[torch.Size, torch.dtype]]
    config: Mapping[str, Any]
    stacked: bool
    """Other rows may follow its own in one tensor."""

    format: str = dataclasses.field(init=False)
    needs: ClassVar[tuple[str, ...]]
    """The tensors that `write` makes, where the checkpoint has them."""

    def __post_init__(self) -> None:
        """Chooses the `format`, or refuses."""
        raise NotImplementedError

    def refuse(self, reason: str) -> NoReturn:
        refuse(self.name, reason)

    def first(self, *names: str) -> str:
        found = [name for name in names if name in self.types]
        return found[0] if found else self.refuse(f"it lacks {' or '.join(names)}")

    def shape(self, part: str) -> torch.Size:
        return self.types[self.first(part)][0]

    def readers(self) -> Sequence[Callable[[Stored], Tensor]]:
        raise NotImplementedError

    def write(self, *parts: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def restore(self, part: str, tensor: Tensor) -> Tensor:
        shape, dtype = self.types[part]
        return _viewed(tensor, dtype).reshape(shape)


class Floats(Encoding):
    """FP8 or FP4, with a scale for each block. Rows that share theirs may each get a copy."""

    needs = (
        "weight",
        "weight_packed",
        "blocks",
        "weight_scale",
        "weight_scale_inv",
        "scale",
        "scales",
    )
    factors = "weight_scale_2", "weight_global_scale"

    def __post_init__(self) -> None:
        self.data, self.scale = self.first(*self.needs[:3]), self.first(*self.needs[3:])
        (shape, dtype), four = self.types[self.scale], self.types[self.data][1] not in E4M3
        self.leading = self.shape(self.data)[: -3 if self.data == "blocks" else -2]
        self.grid = (*shape[len(self.leading) :], 1, 1)[:2]
        self.factor = [name for name in self.factors if name in self.types]
        self.width, self.together = self.k // 2 if four else self.k, 1
        if four:
            self.format, block = ("nvfp4", 16) if dtype in E4M3 else ("mxfp4", 32)
            if dtype not in (*E4M3, *_E8M0) or self.grid != (self.rows, ceil_div(self.k, block)):
                self.refuse(f"its {self.types[self.data][1]} is not NVFP4 or MXFP4")
        else:
            self._choose_fp8(dtype in _E8M0)
        stored = self.shape(self.data)[len(self.leading) :]
        if (stored[0], stored[1:].numel()) != (self.rows, self.width):
            self.refuse(f"its data is {list(stored)}, for {self.rows} outputs and {self.k} inputs")

    def _choose_fp8(self, powers: bool) -> None:
        down, across = self.grid
        sides = [side for side in (1, 16, 32, 64, 128) if ceil_div(self.rows, side) == down]
        self.together = sides[-1] if sides else self.rows
        if across == ceil_div(self.k, 128) and sides:
            whole = self.together == 128 and not (self.stacked and self.rows % 128)
            self.format, self.together = (
                ("fp8_128x128", 1) if whole else ("fp8_1x128", self.together)
            )
        elif across == ceil_div(self.k, 32) and powers and sides:
            self.format = "mxfp8"
        elif across == 1 and (sides or down == 1):
            self.format = "fp8_row"
        else:
            self.refuse(
                f"scales of {list(self.grid)} make blocks that are not 32 or 128 inputs long"
            )

    def readers(self) -> Sequence[Callable[[Stored], Tensor]]:
        return [self._read_data, self._read_scale, self._read_factor][: 2 + bool(self.factor)]

    def _read_data(self, stored: Stored) -> Tensor:
        data = stored[self.data].reshape(*self.leading, self.rows, self.width)
        return data if data.dtype in E4M3 else data.view(torch.uint8)

    def _read_scale(self, stored: Stored) -> Tensor:
        scale = stored[self.scale]
        grid = as_bytes(scale).reshape(*self.leading, *self.grid)
        if self.together > 1:
            grid = grid.repeat_interleave(self.together, -2)[..., : self.rows, :]
        if scale.itemsize == 1 and not self.format.startswith("mx"):
            grid = grid.view(scale.dtype if scale.dtype in E4M3 else torch.float8_e8m0fnu)
        return grid.squeeze(-1) if self.format == "fp8_row" else grid

    def _read_factor(self, stored: Stored) -> Tensor:
        factor = stored[self.factor[0]].float().reshape(*self.leading, -1)
        return factor if self.factor[0] == "weight_scale_2" else 1 / factor

    def write(self, *parts: Tensor) -> dict[str, Tensor]:
        scale = as_bytes(parts[1][..., None] if self.format == "fp8_row" else parts[1])
        made = {self.data: as_bytes(parts[0]), self.scale: scale[..., :: self.together, :]}
        return {name: self.restore(name, tensor) for name, tensor in made.items()}


class Integers(Encoding):
    """INT4 in words. A subclass says how those lie: gg's order is that of compressed-tensors."""

    needs = "weight_packed", "weight_scale", "weight_zero_point", "weight_g_idx"
    turned: ClassVar[bool] = False
    """Its scales are `[groups, rows]`."""

    def __post_init__(self) -> None:
        self.format = "int4"
        self.data, self.scale, self.zeros, self.order = self.needs
        scales = self.shape(self.scale)
        if self.shape(self.data).numel() != self.rows * ceil_div(self.k, 8) or len(scales) != 2:
            self.refuse(f"its words do not hold {self.rows} x {self.k} codes of four bits")
        groups = scales[0 if self.turned else 1]
        sizes = [size for size in (32, 64, 128) if ceil_div(self.k, size) == groups]
        self.group = sizes[0] if sizes else self.k // groups
        if self.k % 2 or not (sizes or groups == 1 or self.k % (128 * groups) == 0):
            self.refuse(f"its {self.k} inputs form {groups} groups, which gg has no format for")
        # A scale that serves more than 128 inputs is repeated.
        self.repeats = 1 if sizes or groups == 1 else self.group // 128
        self.symmetric = self.zeros not in self.types or bool(self.config.get("sym"))

    def readers(self) -> Sequence[Callable[[Stored], Tensor]]:
        return [self._read_data, self._read_scale, self._read_zeros][: 3 - self.symmetric]

    def _groups(self) -> Tensor:
        return torch.arange(self.k) // self.group

    def _read_data(self, stored: Stored) -> Tensor:
        words = stored[self.data]
        present = () if words.is_meta else stored
        if self.order in present and not torch.equal(stored[self.order].long(), self._groups()):
            self.refuse(f"its groups are reordered ({self.order}, from desc_act or actorder)")
        if self.symmetric and self.zeros in present and self._read_zeros(stored).ne(8).any():
            self.refuse("its configuration says that it is symmetric, but it has zero points")
        return self.to_bytes(words)[:, : self.k // 2]

    def _read_scale(self, stored: Stored) -> Tensor:
        scale = stored[self.scale]
        return (scale.T if self.turned else scale).repeat_interleave(self.repeats, 1)

    def _read_zeros(self, stored: Stored) -> Tensor:
        zeros = self.to_codes(stored[self.zeros])[:, : self.rows]
        return zeros.T.repeat_interleave(self.repeats, 1)

    def write(self, *parts: Tensor) -> dict[str, Tensor]:
        scale = parts[1][:, :: self.repeats]
        made = {self.data: self.from_bytes(parts[0]), self.scale: scale.T if self.turned else scale}
        if self.zeros in self.types:
            usual = torch.full_like(scale, 8, dtype=torch.uint8)
            made[self.zeros] = self.from_codes(
                (usual if self.symmetric else parts[2][:, :: self.repeats]).T
            )
        if self.order in self.types:
            made[self.order] = self._groups().to(self.types[self.order][1])
        return {name: self.restore(name, tensor) for name, tensor in made.items()}

    def to_bytes(self, words: Tensor) -> Tensor:
        return _viewed(words, torch.uint8)

    def from_bytes(self, data: Tensor) -> Tensor:
        return _viewed(F.pad(data, (0, -data.shape[1] % 4)), torch.int32)

    def to_codes(self, zeros: Tensor) -> Tensor:
        """As `[groups, rows]`."""
        return _nibbles(zeros.T)

    def from_codes(self, codes: Tensor) -> Tensor:
        return _words(codes).T


class Gptq(Integers):
    needs = "qweight", "scales", "qzeros", "g_idx"
    turned = True

    def _offset(self) -> int:
        """The first format holds each zero point less one. As GPTQModel does, gg takes that to
        have borrowed from the next in the word."""
        name = self.config.get("checkpoint_format") or self.config.get("format")
        return 0 if name == "gptq_v2" else 0x11111111

    def to_bytes(self, words: Tensor) -> Tensor:
        return super().to_bytes(words.T)

    def from_bytes(self, data: Tensor) -> Tensor:
        return super().from_bytes(data).T

    def to_codes(self, zeros: Tensor) -> Tensor:
        return _nibbles(zeros + self._offset())

    def from_codes(self, codes: Tensor) -> Tensor:
        return _words(codes).sub(self._offset())


class Awq(Integers):
    """A word holds eight rows, the even ones first."""

    needs = "qweight", "scales", "qzeros", "g_idx"
    turned = True

    def to_bytes(self, words: Tensor) -> Tensor:
        return _pairs(self.to_codes(words).T)

    def from_bytes(self, data: Tensor) -> Tensor:
        return self.from_codes(_nibbles(data).T)

    def to_codes(self, zeros: Tensor) -> Tensor:
        return torch.unflatten(_nibbles(zeros), 1, (-1, 2, 4)).mT.flatten(1)

    def from_codes(self, codes: Tensor) -> Tensor:
        return _words(codes.unflatten(1, (-1, 4, 2)).mT.flatten(1))


def recognize(name: str, rows: int, k: int, stored: Stored, config: Any, stacked: bool) -> Encoding:
    kind: type[Encoding] = Floats
    if "qweight" in stored:
        kind = Awq if config["quant_method"] == "awq" else Gptq
    elif "weight_packed" in stored and stored["weight_packed"].dtype == torch.int32:
        kind = Integers
    types = {part: (tensor.shape, tensor.dtype) for part, tensor in stored.items()}
    encoding = kind(name, rows, k, types, config, stacked)
    if unknown := stored.keys() - {*kind.needs, *Floats.factors, *UNUSED}:
        encoding.refuse(f"it has a {min(unknown)}, which gg would not apply")
    return encoding


def check_config(config: Mapping[str, Any]) -> None:
    """For what the tensors alone do not show."""
    schemes = [group.get("weights") or {} for group in (config.get("config_groups") or {}).values()]
    method, bits = config["quant_method"], config.get("bits", config.get("w_bit", 4))
    format = str(config.get("checkpoint_format") or config.get("format") or "gptq").lower()
    version = str(config.get("version") or "gemm").lower()
    sparsity = (config.get("sparsity_config") or {}).get("format", "dense")
    refusals = {
        f"{bits}-bit {method}": method in ("gptq", "awq") and bits != 4,
        f"GPTQ's format {format}": method == "gptq" and format not in ("gptq", "gptq_v2"),
        f"AWQ's version {version}": method == "awq" and version != "gemm",
        "integers of other than 4 bits": any(
            scheme.get("type") == "int" and scheme.get("num_bits") != 4 for scheme in schemes
        ),
        "a transform_config": bool(config.get("transform_config")),
        f"the sparse format {sparsity}": sparsity != "dense",
    }
    for what, found in refusals.items():
        if found:
            raise ArgumentError(f"gg cannot serve a checkpoint with {what}")


def asks_for_fp8_tokens(config: Mapping[str, Any]) -> bool:
    if config["quant_method"] == "fp8":
        return bool(config.get("activation_scheme", "dynamic") == "dynamic")
    groups = (config.get("config_groups") or {}).values()
    inputs = [group.get("input_activations") or {} for group in groups]
    return any(
        (one.get("type"), one.get("num_bits"), one.get("dynamic")) == ("float", 8, True)
        for one in inputs
    )
