"""Which of a checkpoint's tensors make which of a model's packed weights."""

import collections
import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gg.torch._encodings import MARKS, Encoding, recognize, refuse
from gg.torch._formats import as_bytes, from_bytes
from gg.transformers._packed import is_transposed

_PLACES = {
    **dict.fromkeys(("gate_proj", "w1", "fc1"), "gate"),
    **dict.fromkeys(("up_proj", "w3", "fc3"), "up"),
    **dict.fromkeys(("down_proj", "w2", "fc2"), "down"),
}
_OF_ONE_EXPERT = re.compile(rf"(.*)\.(\d+)\.({'|'.join(_PLACES)})\.")
_OF_ALL_EXPERTS = re.compile(r"(.*\.(?:gate_up|up|down)_proj)(?:_(blocks|scales|scale_inv))?")


@dataclasses.dataclass
class Matrix:
    """One that the checkpoint stores, or a stack that it stores as one."""

    keys: dict[str, str]
    """The names of its tensors in the checkpoint."""
    renamed: dict[str, str]
    """Those in the model's terms, which transformers turns back when it saves."""
    encoding: Encoding
    turned: bool
    """It is a stack of `[in, out]`."""
    kept: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    """The small tensors that the encoding cannot make again."""


class _Tensors(Mapping[str, Tensor]):
    """A matrix's, each of which is read when it is asked for."""

    def __init__(self, keys: dict[str, str], source: Mapping[str, Any], turned: bool) -> None:
        self._keys, self._source, self._turned = keys, source, turned

    def __getitem__(self, part: str) -> Tensor:
        tensor: Tensor = self._source[self._keys[part]][...]
        return tensor.mT if self._turned else tensor

    def __contains__(self, part: object) -> bool:
        return part in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclasses.dataclass
class Origin:
    """Of a weight: for each expert, the matrices whose rows follow each other in it."""

    matrices: list[list[Matrix]]
    whole: bool = False
    """There is one, which is a stack already."""

    def __deepcopy__(self, _: Any) -> "Origin":
        return self

    def __iter__(self) -> Iterator[Matrix]:
        return (matrix for row in self.matrices for matrix in row)

    @property
    def encoding(self) -> Encoding:
        return self.matrices[0][0].encoding

    def read(self, index: int, source: Mapping[str, Any]) -> Tensor:
        """A part of the `Quantized`. The others are not read, and nothing is expanded."""

        def rows_of(row: list[Matrix]) -> Tensor:
            parts = [m.encoding.readers()[index](_Tensors(m.keys, source, m.turned)) for m in row]
            return from_bytes(torch.cat([as_bytes(part) for part in parts]), parts[0].dtype)

        first = rows_of(self.matrices[0])
        if self.whole:
            return first
        stack = first.new_empty(len(self.matrices), *first.shape)
        for number, row in enumerate(self.matrices if not stack.is_meta else ()):
            as_bytes(stack)[number] = as_bytes(rows_of(row) if number else first)
        return stack

    def keep_rest(self, source: Mapping[str, Any]) -> None:
        for matrix in self:
            for part in matrix.keys.keys() - matrix.encoding.needs:
                matrix.kept[part] = source[matrix.keys[part]][...].clone()

    def write(self, parts: list[Tensor]) -> Iterator[tuple[str, Tensor]]:
        """The tensors as the checkpoint had them."""
        for number, row in enumerate(self.matrices):
            own = [(part if self.whole else part[number]).chunk(len(row)) for part in parts]
            for matrix, pieces in zip(row, zip(*own, strict=True), strict=True):
                for part, tensor in (matrix.encoding.write(*pieces) | matrix.kept).items():
                    yield matrix.renamed[part], tensor.mT.contiguous() if matrix.turned else tensor


def _group(names: Mapping[str, Tensor], rename: Callable[[str], str]) -> dict[str, dict[str, str]]:
    """The quantized matrices' tensors, by their stems. That of a stack is a parameter's name."""
    groups: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for key in names:
        if stack := _OF_ALL_EXPERTS.fullmatch(key):
            parts = {None: "weight", "scale_inv": "weight_scale_inv"}
            groups[stack[1]][parts.get(stack[2], stack[2])] = key
        elif not key.endswith(".bias"):
            stem, _, part = key.rpartition(".")
            groups[stem + "."][part] = key

    def is_quantized(parts: dict[str, str]) -> bool:
        """A plain layer may have a `scale` too."""
        plain = "weight" not in parts or names[parts["weight"]].itemsize > 1
        return bool(MARKS & parts.keys() - ({"scale"} if plain else set()))

    return {
        rename(stem + "weight").removesuffix("weight")
        if stem.endswith(".")
        else rename(stem): parts
        for stem, parts in groups.items()
        if is_quantized(parts)
    }


def find_origins(
    model: nn.Module,
    stored: Mapping[str, Tensor],
    config: Mapping[str, Any],
    rename: Callable[[str], str],
    locate: Callable[[str], str | None],
) -> dict[str, Origin]:
    """By the names of the model's parameters. `stored` holds meta tensors.

    `rename` puts a key in the model's terms. `locate` then gives the parameter, if there is one.
    """

    def describe(
        stem: str, keys: dict[str, str], rows: int, k: int, stacked: bool, turned: bool = False
    ) -> Matrix:
        name = next(iter(keys.values())).rpartition(".")[0] if stem.endswith(".") else stem
        encoding = recognize(name, rows, k, _Tensors(keys, stored, turned), config, stacked)
        renamed = {
            part: stem + part if stem.endswith(".") else rename(key) for part, key in keys.items()
        }
        return Matrix(keys, renamed, encoding, turned)

    def holds_transposed(target: str) -> bool:
        module = model.get_submodule(target.rpartition(".")[0])
        return model.get_parameter(target).dim() == 3 and is_transposed(module)

    def sizes_of(target: str) -> tuple[int, ...]:
        shape = model.get_parameter(target).shape
        return (shape[0], shape[2], shape[1]) if holds_transposed(target) else shape

    def is_turned(target: str, keys: dict[str, str]) -> bool:
        """As transformers does, take a square stack to lie as the model's parameter."""
        *experts, rows, k = sizes_of(target)
        if not experts or "weight" not in keys or stored[keys["weight"]].shape[1:] != (k, rows):
            return False
        return rows != k or holds_transposed(target)

    origins: dict[str, Origin] = {}
    apart: dict[str, dict[tuple[int, int], Matrix]] = collections.defaultdict(dict)
    for stem, keys in _group(stored, rename).items():
        one = _OF_ONE_EXPERT.fullmatch(stem)
        if target := locate(stem + "weight" if stem.endswith(".") else stem):
            sizes = sizes_of(target)
            if len(sizes) != (2 if stem.endswith(".") else 3):
                refuse(target, f"it has {len(sizes)} dimensions")
            rows, k = sizes[-2:]
            matrix = describe(stem, keys, rows, k, False, is_turned(target, keys))
            origins[target] = Origin([[matrix]], whole=len(sizes) == 3)
        elif one and (down := locate(one[1] + ".down_proj")):
            path, place = down.removesuffix(".down_proj"), _PLACES[one[3]]
            gated = place != "down" and locate(one[1] + ".gate_up_proj") is not None
            module = model.get_submodule(path)
            if getattr(module, "has_bias", False) or not getattr(module, "is_concatenated", True):
                refuse(
                    path, "its experts have biases or are interleaved, and are stored one by one"
                )
            target = f"{path}.{'gate_up' if gated else place}_proj"
            _, rows, k = sizes_of(target)
            matrix = describe(stem, keys, rows // (1 + gated), k, gated)
            apart[target][int(one[2]), int(gated and place == "up")] = matrix

    for target, found in apart.items():
        experts, places = range(sizes_of(target)[0]), range(1 + target.endswith("gate_up_proj"))
        if found.keys() != {(expert, place) for expert in experts for place in places}:
            refuse(target, "only some of its experts' matrices are quantized")
        origins[target] = Origin([[found[expert, place] for place in places] for expert in experts])
        if any(
            matrix.encoding.types != origins[target].encoding.types for matrix in found.values()
        ):
            refuse(target, "its experts' matrices are not all quantized alike")
    return origins
