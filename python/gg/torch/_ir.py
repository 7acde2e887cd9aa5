"""The function that gg compiles for a call."""

from collections.abc import Container
from typing import NamedTuple

import torch

from gg._kernel import View
from gg._library import api
from gg.torch._layout import Matrices, result_layout
from gg.torch._operand import Buffer, Operand, operand, vector_buffer
from gg.torch._problem import BUFFERS, Form, Problem, Tensors
from gg.torch._separate import Separate
from gg.torch._syntax import Config, function_text, matmul_attributes

MASKED_ROOM = 8
"""A guess at the rows of a masked buffer for each that is in use. It only selects tiles."""


class Options(NamedTuple):
    """What shapes a kernel, apart from its tensors."""

    out_dtype: torch.dtype | None = None
    strict: bool = False
    accumulate: bool = False
    masked: bool = False
    """`offs` holds counts."""
    kind_a: str = ""
    """That of a `Quantized`, and empty for a tensor."""
    kind_b: str = ""
    separate: bool = False
    """`out` is a `Separate`."""
    config: Config = ()
    elide_padding: bool = True


def round_rows(rows: int, problem: Problem, options: Options, target: str) -> int:
    """The rows that the kernel for so many is compiled for. They never fall as `rows` grow."""
    bits = 8 if options.kind_a or options.kind_b else 8 * problem.element.itemsize
    name = target.encode(errors="replace")
    return int(api.ggRepresentativeRowsFor(rows, problem.sizes["G"], name, bits))


def write_function(
    problem: Problem, tensors: Tensors, options: Options, target: str, copied: Container[str]
) -> tuple[str, list[Buffer]]:
    """The IR, and its buffers. Those named in `copied` go through a copy whatever their layout.

    The text depends on no size that changes from step to step, so it keys the caches.
    """
    form, sizes = problem.form, problem.sizes

    def take(name: str, dynamic: str) -> Operand:
        source, dims, element = getattr(tensors, name), form.dims[name], problem.element
        return operand(
            name, source, dims, dynamic=dynamic, ragged=form.ragged, element=element, copied=copied
        )

    dynamic = form.ragged or "M"
    lhs = take("mat_a", dynamic)
    # A transposed lhs is how a batched weight gradient looks: its K counts the tokens.
    if form is Form.BATCHED and not options.masked and lhs.buffers[0].layout.column_major:
        dynamic = "MK"
        lhs = take("mat_a", dynamic)
    rhs = take("mat_b", dynamic)
    vectors = [
        vector_buffer(name, tensor, form.dims[name])
        for name in ("offs", "bias", "alpha")
        if (tensor := getattr(tensors, name)) is not None
    ]
    buffers = [*lhs.buffers, *rhs.buffers, *vectors, _result(problem, tensors, "out" in copied)]
    buffers.sort(key=lambda buffer: BUFFERS.index(buffer.name))
    types = {buffer.name: buffer.type(dynamic) for buffer in buffers}

    clauses = ""
    if options.masked:
        clauses += f" counts %offs : {types['offs']}"
    elif "offs" in types:
        clauses += f" offsets %offs : {types['offs']}" + ("" if options.strict else " tail zero")
    for name in ("alpha", "bias"):
        if name in types:
            clauses += f" {name} %{name} : {types[name]}"
    result = types.pop("out")
    if isinstance(tensors.out, Separate):
        layout = buffers[-1].layout.attribute
        result = result.replace(layout, f"#grouped_mm.separate<{layout[layout.index('<') :]}>")
    if options.accumulate:
        types["out"] = result
        clauses += f" accumulate %out : {result}"

    rows = sizes[form.ragged] if form.ragged else sizes["G"] * sizes["M"]
    if options.masked:  # Each group has room for the worst case, which few come near.
        rows //= MASKED_ROOM
    attributes = matmul_attributes(round_rows(rows, problem, options, target), options.config)
    body = (
        f"{lhs.definition}{rhs.definition}"
        f"  %y = grouped_mm.matmul {lhs.value}, {rhs.value}{clauses} {attributes}\n"
        f"      : {lhs.type}, {rhs.type} -> {result}\n"
    )
    name = "masked" if options.masked else form.name.lower()
    return function_text(name, types, body, {"y": result}), buffers


def _result(problem: Problem, tensors: Tensors, copied: bool) -> Buffer:
    dims, ragged = problem.form.dims["out"], problem.form.ragged
    if tensors.out is None:
        view = View(problem.shape("out"), problem.result_strides())
        matrices = Matrices.at(0, view, problem.dtype, dims, ragged)
    else:
        matrices = Matrices.of(tensors.out, dims, ragged)
    return Buffer(
        "out", problem.dtype, dims, matrices.copy() if copied else result_layout(matrices)
    )
