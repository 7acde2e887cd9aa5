"""Expressions on f32 scalars, and their text as a function."""

import ctypes
import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from gg._errors import ArgumentError

# An operation and the indices of its operands; or "input" and a number; or "constant" and its bits.
Node = tuple[Any, ...]

FUNCTIONS = (
    "absf", "ceil", "cos", "cosh", "erf", "exp", "exp2", "expm1", "floor", "log", "log1p", "log2",
    "powf", "roundeven", "rsqrt", "sin", "sinh", "sqrt", "tanh", "trunc",
)  # fmt: skip
# An epilogue holds 1024, of which a kernel needs a few for itself.
MOST_OPS = 1000
_NARROW = {torch.bfloat16: "bf16", torch.float16: "f16"}
_COMPARISONS = ("oeq", "oge", "ogt", "ole", "olt", "une")
_LOGIC = ("andi", "ori", "xori")
_COMMUTATIVE = ("addf", "mulf", "maximumf", "minimumf", "oeq", "une", *_LOGIC)
_SPELLINGS = {
    **{name: f"math.{name} {{}} : f32" for name in FUNCTIONS},
    **{name: f"arith.cmpf {name}, {{}} : f32" for name in _COMPARISONS},
    **{name: f"arith.{name} {{}} : i1" for name in _LOGIC},
    **{
        name: f"arith.{name} {{}} : f32"
        for name in ("addf", "subf", "mulf", "divf", "negf", "maximumf", "minimumf", "select")
    },
    **{name: f"arith.truncf {{}} : f32 to {name}" for name in _NARROW.values()},
    **{f"from_{name}": f"arith.extf {{}} : {name} to f32" for name in _NARROW.values()},
}


def from_bits(bits: int) -> float:
    return float(struct.unpack("<f", bits.to_bytes(4, "little"))[0])


class Graph:
    """Each node follows its operands, and no two are equal."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._indices: dict[Node, int] = {}

    def add(self, *node: Any) -> "Scalar":
        if node not in self._indices:
            self._indices[node] = len(self.nodes)
            self.nodes.append(node)
        return Scalar(self, self._indices[node])

    def input(self, number: int) -> "Scalar":
        return self.add("input", number)

    def of(self, value: "Scalar | float") -> "Scalar":
        if isinstance(value, Scalar):
            return value
        return self.add("constant", int.from_bytes(bytes(ctypes.c_float(value)), "little"))

    def apply(self, name: str, *operands: "Scalar | float") -> "Scalar":
        values = [self.of(operand) for operand in operands]
        truths = 1 if name == "select" else len(values) if name in _LOGIC else 0
        indices = [(v.truth() if i < truths else v.number()).index for i, v in enumerate(values)]
        return self.add(name, *(sorted(indices) if name in _COMMUTATIVE else indices))

    def write(self, name: str, inputs: Sequence[int], results: Sequence["Scalar"]) -> list[str]:
        """The lines of a function of these inputs that holds only what `results` depend on."""
        live = {result.index for result in results}
        for index in reversed(range(len(self.nodes))):
            if index in live and self.nodes[index][0] in _SPELLINGS:
                live.update(self.nodes[index][1:])
        names: dict[int, str] = {}
        arguments, types = (
            (f"%in{number}: f32" for number in inputs),
            ", ".join(["f32"] * len(results)),
        )
        lines = [f"func.func @{name}({', '.join(arguments)}) -> ({types}) {{"]
        for index in sorted(live):
            name, *operands = self.nodes[index]
            names[index] = f"%in{operands[0]}" if name == "input" else f"%v{len(lines)}"
            if name == "constant":
                lines.append(f"  {names[index]} = arith.constant 0x{operands[0]:08X} : f32")
            elif name != "input":
                text = _SPELLINGS[name].format(", ".join(names[i] for i in operands))
                lines.append(f"  {names[index]} = {text}")
        return [*lines, f"  return {', '.join(names[r.index] for r in results)} : {types} }}"]


class Scalar:
    """A number or a truth value. Each is converted to the other where that is needed."""

    def __init__(self, graph: Graph, index: int) -> None:
        self.graph, self.index, self.node = graph, index, graph.nodes[index]

    @property
    def constant(self) -> float | None:
        return from_bits(self.node[1]) if self.node[0] == "constant" else None

    def rounded(self, dtype: torch.dtype) -> "Scalar":
        """As a tensor of this type would hold it."""
        name = _NARROW.get(dtype)
        return self.apply(name).apply(f"from_{name}") if name else self

    def number(self) -> "Scalar":
        return self.select(1, 0) if self.node[0] in _COMPARISONS + _LOGIC else self

    def truth(self) -> "Scalar":
        return self if self.node[0] in _COMPARISONS + _LOGIC else self.apply("une", 0)

    def apply(self, name: str, *others: "Scalar | float") -> "Scalar":
        return self.graph.apply(name, self, *others)

    def select(self, then: "Scalar | float", otherwise: "Scalar | float") -> "Scalar":
        return self.apply("select", then, otherwise)

    def __add__(self, other: "Scalar | float") -> "Scalar":
        return self.number() if self.graph.of(other).constant == 0 else self.apply("addf", other)

    def __sub__(self, other: "Scalar | float") -> "Scalar":
        return self.apply("subf", other)

    def __rsub__(self, other: float) -> "Scalar":
        return self.graph.apply("subf", other, self)

    def __mul__(self, other: "Scalar | float") -> "Scalar":
        other = self.graph.of(other)
        if self.constant is not None and other.constant is None:
            return other * self
        return self.number() if other.constant == 1 else self.apply("mulf", other)

    def __truediv__(self, other: "Scalar | float") -> "Scalar":
        return self.apply("divf", other)

    def __rtruediv__(self, other: float) -> "Scalar":
        return self.graph.apply("divf", other, self)

    def __neg__(self) -> "Scalar":
        return self.apply("negf")

    __radd__, __rmul__ = __add__, __mul__


class Activation(NamedTuple):
    """A traced function. Its inputs are its one or two arguments, then its result's gradient.

    Any further ones are numbers that are given at run time.
    """

    part: str
    """How its arguments lie in the pre-activation: element, concatenated or interleaved."""
    nodes: Sequence[Node]
    results: Sequence[int]
    """Its value, then each argument's gradient."""

    @property
    def arity(self) -> int:
        return 1 if self.part == "element" else 2

    @property
    def numbers(self) -> int:
        return sum(node[0] == "input" and node[1] > self.arity for node in self.nodes)

    def __call__(self, *inputs: Scalar) -> list[Scalar]:
        graph = inputs[0].graph
        values: list[Scalar] = []
        for name, *operands in self.nodes:
            if name == "input":
                values.append(inputs[operands[0]])
            elif name == "constant":
                values.append(graph.add(name, *operands))
            else:
                values.append(graph.apply(name, *(values[index] for index in operands)))
        return [values[index] for index in self.results]

    def write(self) -> str:
        """As the library takes it. The derivative is autograd's, with PyTorch's conventions."""
        graph, count = Graph(), self.arity + 1 + self.numbers
        results = self(*map(graph.input, range(count)))
        inputs = [number for number in range(count) if number != self.arity]
        value = graph.write("activation", inputs, results[:1])
        return "\n".join(value + graph.write("derivative", [*inputs, self.arity], results))

    def encode(self) -> str:
        """The form in which operators take it, and exported programs store it."""
        return json.dumps(self, separators=(",", ":"))

    @staticmethod
    def decode(text: str) -> "Activation":
        try:
            activation = Activation(*json.loads(text))
            activation.write()
            if activation.part not in ("element", "concatenated", "interleaved"):
                raise ValueError(activation.part)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ArgumentError(f"{text[:80]!r} is no activation that gg has traced") from error
        return activation
