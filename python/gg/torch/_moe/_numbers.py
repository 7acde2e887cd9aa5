"""Numbers that change from call to call, such as a scheduled slope, become a kernel's operands."""

from typing import NamedTuple

from gg.torch._moe._bounded import Bounded
from gg.torch._moe._scalar import Activation, from_bits

# So many sets of numbers are compiled in: two models in one process may well differ in theirs.
COMPILED_IN = 2
# Each takes a buffer, and registers.
MOST_OPERANDS = 32


class Split(NamedTuple):
    activation: str
    """Encoded. Its inputs end with the numbers."""
    numbers: tuple[float, ...]


_splits: Bounded[Split] = Bounded(1 << 10)
# By all of an activation but its constants: the sets of those that it has had, up to a few.
_histories: Bounded[list[dict[int, int]]] = Bounded(1 << 10)


def split_numbers(encoded: str) -> Split:
    return _splits.get(encoded) or _splits.keep(encoded, _split(encoded))


def keeps_changing(encoded: str) -> bool:
    return bool(split_numbers(encoded).numbers)


def _split(encoded: str) -> Split:
    activation = Activation.decode(encoded)
    nodes = [tuple(node) for node in activation.nodes]
    # A whole exponent makes products, which round otherwise than the general formula.
    exponents = {node[2] for node in nodes if node[0] == "powf"}
    constants = {
        index: node[1]
        for index, node in enumerate(nodes)
        if node[0] == "constant" and not (index in exponents and from_bits(node[1]).is_integer())
    }
    shape = activation._replace(nodes=[() if i in constants else n for i, n in enumerate(nodes)])
    history = _histories.get(key := shape.encode()) or _histories.keep(key, [constants])
    if constants not in history and len(history) < COMPILED_IN:
        history.append(constants)
    if constants in history[:COMPILED_IN]:
        return Split(encoded, ())

    def changed() -> list[int]:
        return [i for i in constants if any(seen[i] != history[0][i] for seen in history)]

    before = changed()
    history.append(constants)
    if (changing := changed()) == before:
        history.pop()
    changing = changing[:MOST_OPERANDS]
    for number, index in enumerate(changing):
        nodes[index] = "input", activation.arity + 1 + number
    numbers = tuple(from_bits(constants[index]) for index in changing)
    return Split(activation._replace(nodes=nodes).encode(), numbers)
