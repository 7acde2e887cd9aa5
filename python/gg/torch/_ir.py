"""The function that gg compiles for a call."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import torch

from gg._library import api
from gg.torch._layout import Layout
from gg.torch._problem import Form, Problem

ELEMENT_TYPES = {
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.int32: "i32",
    torch.int64: "i64",
}


class Options(NamedTuple):
    """What shapes a kernel, apart from its tensors."""

    out_dtype: torch.dtype | None = None
    strict: bool = False
    accumulate: bool = False
    config: tuple[tuple[str, int | str], ...] = ()
    """Pinned entries of the op's `config`."""
    elide_padding: bool = True


def write_function(
    problem: Problem,
    dtypes: Mapping[str, torch.dtype],
    layouts: Mapping[str, Layout],
    options: Options,
) -> str:
    """The text depends on no size that changes from step to step, so it keys the caches."""
    form, sizes = problem.form, problem.sizes
    dynamic = form.ragged
    if form is Form.BATCHED:
        # A transposed lhs is how a batched weight gradient looks: its K counts the tokens.
        dynamic = "MK" if layouts["mat_a"].column_major else "M"
    rows = sizes[form.ragged] if form.ragged else sizes["G"] * sizes["M"]

    types = {}
    for name, layout in layouts.items():
        shape = "".join("?x" if dim in dynamic else f"{sizes[dim]}x" for dim in form.dims[name])
        types[name] = f"tensor<{shape}{ELEMENT_TYPES[dtypes[name]]}{_encoding(layout)}>"

    clauses = ""
    if "offs" in types:
        clauses += f" offsets %offs : {types['offs']}" + ("" if options.strict else " tail zero")
    for name in ("alpha", "bias"):
        if name in types:
            clauses += f" {name} %{name} : {types[name]}"
    result = types.pop("out")
    if options.accumulate:
        types["out"] = result
        clauses += f" accumulate %out : {result}"

    attributes = f"expected_rows = {api.ggRepresentativeRows(rows, sizes['G'])}"
    if options.config:
        entries = ", ".join(f"{key} = {json.dumps(value)}" for key, value in options.config)
        attributes += f", config = {{{entries}}}"
    arguments = ", ".join(f"%{name}: {type}" for name, type in types.items())
    return (
        f"func.func @gg_{form.name.lower()}({arguments}) -> {result} {{\n"
        f"  %y = grouped_mm.matmul %mat_a, %mat_b{clauses} {{{attributes}}}\n"
        f"      : {types['mat_a']}, {types['mat_b']} -> {result}\n"
        f"  return %y : {result}\n"
        "}\n"
    )


def _encoding(layout: Layout) -> str:
    if not layout.align:
        return ""
    order = "column_major" if layout.column_major else "row_major"
    return f", #grouped_mm.layout<{order}, align = {layout.align}>"
