"""A call on real tensors: planned once for their sizes and strides, then only looked up."""

import os
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Kernel, Launch, View
from gg._library import api
from gg._memory_cache import cache, compile
from gg.torch._device import Place
from gg.torch._ir import Options, write_function
from gg.torch._layout import (
    VECTOR_BYTES,
    Layout,
    Matrices,
    operand_layout,
    repeats_elements,
    result_layout,
    span,
    vector_layout,
)
from gg.torch._problem import MAX_EXTENT, Problem, Tensors, check_problem

Key = tuple[Any, ...]

# Row counts are part of a call's key. Forgetting a call costs a new plan, not a compile.
MAX_CALLS = 1 << 13
_calls: dict[Key, "Call"] = {}

# What os.environ wraps. Asking os.environ for a name that is not set takes a microsecond.
_environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


def multiply(tensors: tuple[Any, ...], options: tuple[Any, ...]) -> Tensor:
    """The product of `Tensors` under `Options`, given as plain tuples because those are quicker.

    Every eager call runs this, so it does as little as it can.
    """
    mat_a, mat_b = tensors[0], tensors[1]
    try:
        addresses = [mat_a.data_ptr(), mat_b.data_ptr()]
    except RuntimeError:
        check_problem(Tensors(*tensors), options[0])  # For a message that names the argument.
        raise
    key: Key = (
        mat_a.shape, mat_b.shape, mat_a.stride(), mat_b.stride(),
        mat_a.dtype, mat_b.dtype, mat_a.device, mat_b.device,
        addresses[0] % VECTOR_BYTES, addresses[1] % VECTOR_BYTES,
        options, _environment.get(b"GG_TARGET"), _environment.get(b"GG_EMULATE"),
    )  # fmt: skip
    for index in (2, 3, 4, 5):
        if (t := tensors[index]) is not None:
            addresses.append(address := t.data_ptr())
            key += (index, t.shape, t.stride(), t.dtype, t.device, address % VECTOR_BYTES)
    call = _calls.get(key)
    if call is None:
        call = _plan(key, tensors, options)
    else:
        cache.hits += 1

    if not call.direct:
        return call.run(tensors, addresses)
    result: Tensor = mat_a.new_empty_strided(call.shape, call.strides, dtype=call.dtype)
    addresses.append(result.data_ptr())
    call.launch.queue(addresses, call.current_stream(call.device_index))
    return result


def _plan(key: Key, tensors: tuple[Any, ...], options: tuple[Any, ...]) -> "Call":
    """Token counts change with each step, so a plan is borrowed from another count if it can be."""
    if len(_calls) >= MAX_CALLS:
        _calls.clear()
    rows, family = _family(key, tensors[2])
    if relative := _calls.get(family):
        cache.hits += 1
        call = relative.with_rows(rows)
    else:
        call = Call(Tensors(*tensors), Options(*options))
        if family and call.fits_other_rows():
            _calls[family] = call
    _calls[key] = call
    return call


def _family(key: Key, offs: Tensor | None) -> tuple[int, Key]:
    """The length of a ragged M or K, and a key for the calls that differ only in that."""
    match key[:2]:
        case (rows, k), (_, _, _) as weights:
            fixed = (k, weights)
        case (m, rows), (same, n) if rows == same:
            fixed = (m, n)
        case _:
            return 0, ()
    # Strides mean nothing where there is one row or none.
    if offs is None or not 1 < rows <= MAX_EXTENT:
        return 0, ()
    return rows, (api.ggRepresentativeRows(rows, offs.numel()), fixed, key[2:])


class Call:
    """The kernel for some sizes, strides and types, and the copies that it needs."""

    def __init__(self, tensors: Tensors, options: Options) -> None:
        problem = check_problem(tensors, options.out_dtype)
        out = tensors.out
        if out is not None and repeats_elements(View(out.shape, out.stride())):
            raise ArgumentError(
                f"elements of out share memory: its shape is {list(out.shape)} "
                f"and its strides are {list(out.stride())}"
            )
        self.options = options
        self.shape, self.dtype = problem.shape("out"), problem.dtype
        self.strides = problem.result_strides()

        place = Place.of(tensors.mat_a.device)
        self.current_stream, self.device_index = place.current_stream, place.device.index
        kernel, layouts = choose_kernel(problem, tensors, options, *place.target())
        self.layouts = list(layouts.values())
        self.launch = Launch(kernel, [layout.view.pack() for layout in self.layouts], place.device)
        self.direct = out is None and not any(layout.copied for layout in self.layouts)
        indices = [Tensors._fields.index(name) for name in layouts]
        self.copied_inputs = [
            (buffer, index)
            for buffer, index in enumerate(indices[:-1])
            if self.layouts[buffer].copied
        ]
        sizes = [*(t.itemsize for t in tensors[:-1] if t is not None), self.dtype.itemsize]
        self.spans = [span(x.view) * size for x, size in zip(self.layouts, sizes, strict=True)]
        dims, ragged = problem.form.dims, problem.form.ragged
        self.ragged_dims = [
            (buffer, dim)
            for buffer, name in enumerate(layouts)
            for dim, symbol in enumerate(dims[name])
            if symbol == ragged
        ]

    def fits_other_rows(self) -> bool:
        """A contiguous ragged dimension could outgrow the stride beside it."""
        strides = (self.layouts[buffer].view.strides[dim] for buffer, dim in self.ragged_dims)
        return self.direct and 1 not in strides

    def with_rows(self, rows: int) -> "Call":
        call = Call.__new__(Call)
        vars(call).update(vars(self))
        call.launch = self.launch.resized(self.ragged_dims, rows)
        if len(self.shape) == 2:
            call.shape = (rows, self.shape[1])
        return call

    def run(self, tensors: tuple[Any, ...], addresses: list[int]) -> Tensor:
        """For a call that has `out` or needs a copy. `addresses` are those of `tensors`."""
        out: Tensor | None = tensors[-1]
        if out is None:
            out = tensors[0].new_empty_strided(self.shape, self.strides, dtype=self.dtype)
            addresses.append(out.data_ptr())
        elif out.is_inference() and not torch.is_inference_mode_enabled():
            raise ArgumentError("out was made in inference mode, and cannot be written outside it")
        else:
            torch.autograd.graph.increment_version(out)

        copies = []  # They must live until the launch is queued.
        for buffer, index in self.copied_inputs:
            source = tensors[index].detach()
            copies.append(_empty(source, self.layouts[buffer]).copy_(source))
            addresses[buffer] = copies[-1].data_ptr()

        stream = self.current_stream(self.device_index)
        if not self.layouts[-1].copied and not self._out_overlaps(addresses):
            self.launch.queue(addresses, stream)
            return out
        staged = _empty(out, self.layouts[-1])
        if self.options.accumulate:
            staged.copy_(out.detach())
        self.launch.queue([*addresses[:-1], staged.data_ptr()], stream)
        out.detach().copy_(staged)
        return out

    def _out_overlaps(self, addresses: list[int]) -> bool:
        start, end = addresses[-1], addresses[-1] + self.spans[-1]
        for buffer in range(len(addresses) - 1):
            if addresses[buffer] < end and start < addresses[buffer] + self.spans[buffer]:
                return True
        return False


def choose_kernel(
    problem: Problem, tensors: Tensors, options: Options, target: str, emulate: bool
) -> tuple[Kernel, dict[str, Layout]]:
    """The kernel, and the layout in which it takes each of its buffers."""
    dtypes: dict[str, torch.dtype] = {}
    matrices: dict[str, Matrices] = {}
    layouts: dict[str, Layout] = {}
    for name, tensor in tensors._asdict().items():
        if tensor is not None:
            dtype, strides, address = tensor.dtype, tensor.stride(), tensor.data_ptr()
        elif name == "out":
            dtype, strides, address = problem.dtype, problem.result_strides(), 0
        else:
            continue
        dtypes[name], shape, dims = dtype, problem.shape(name), problem.form.dims[name]
        if name in ("mat_a", "mat_b", "out"):
            ragged = {dims[-2]: -2, dims[-1]: -1}.get(problem.form.ragged)
            matrices[name] = Matrices(shape, strides, address, dtype.itemsize, ragged)
            layouts[name] = (result_layout if name == "out" else operand_layout)(matrices[name])
        else:
            layouts[name] = vector_layout(shape, strides, address % dtype.itemsize == 0)

    while True:
        ir = write_function(problem, dtypes, layouts, options)
        kernel = compile(ir, target=target, emulate=emulate, elide_padding=options.elide_padding)
        # Only the kernel knows how long a stride it can address.
        buffers = dict(zip(layouts, kernel._plan["buffers"], strict=True))
        copies = {
            name: matrix.copy()
            for name, matrix in matrices.items()
            if _too_far(layouts[name], matrix.itemsize, buffers[name])
            and layouts[name] != matrix.copy()
        }
        if not copies:
            return kernel, layouts
        layouts |= copies


def _too_far(layout: Layout, itemsize: int, buffer: dict[str, Any]) -> bool:
    limit: int | None = buffer.get("max_stride_bytes")  # An unused buffer has none.
    return limit is not None and max(layout.view.strides[-2:]) * itemsize > limit


def _empty(like: Tensor, layout: Layout) -> Tensor:
    return like.new_empty_strided(layout.view.shape, layout.view.strides)
