"""A call on real tensors: planned once for their sizes and strides, then only looked up."""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Kernel, Launch, View
from gg._memory_cache import cache, compile
from gg.torch._checks import MAX_EXTENT
from gg.torch._device import Place
from gg.torch._ir import Options, round_rows, write_function
from gg.torch._layout import VECTOR_BYTES
from gg.torch._memory import span, with_memory
from gg.torch._operand import Buffer
from gg.torch._overlap import refuse_repeats, refuse_shared_memory
from gg.torch._plans import Key, Plans, environment
from gg.torch._problem import BUFFERS, Problem, Tensors, check_problem
from gg.torch._quantized import Quantized, block_of
from gg.torch._separate import Separate, address_table

_calls: Plans["Call"] = Plans(1 << 13)
# For calls that differ only in their rows: one of each kernel, by the least rows that it serves.
_families: Plans[dict[int, "Call"]] = Plans(1 << 13)

# The index and the name of each tensor after the operands, for calls without and with scales.
_OPTIONAL = {len(names): tuple(enumerate(names))[2:] for names in (Tensors._fields, BUFFERS)}


def multiply(tensors: tuple[Any, ...], options: tuple[Any, ...]) -> Tensor:
    """The product of what `Tensors.of` takes, under `Options`. Plain tuples are quicker than those.

    Every eager call runs this, so it does as little as it can.
    """
    mat_a, mat_b = tensors[0], tensors[1]
    try:
        addresses = [with_memory("mat_a", mat_a).data_ptr(), with_memory("mat_b", mat_b).data_ptr()]
        key: Key = (
            mat_a.shape, mat_b.shape, mat_a.stride(), mat_b.stride(),
            mat_a.dtype, mat_b.dtype, mat_a.device, mat_b.device,
            addresses[0] % VECTOR_BYTES, addresses[1] % VECTOR_BYTES,
            options, environment.get(b"GG_TARGET"), environment.get(b"GG_EMULATE"),
        )  # fmt: skip
        for index, name in _OPTIONAL[len(tensors)]:
            if (t := tensors[index]) is not None:
                address = (t if type(t) is Separate else with_memory(name, t)).data_ptr()
                addresses.append(address)
                key += (name, t.shape, t.stride(), t.dtype, t.device, address % VECTOR_BYTES)
        call = _calls.get(key)
    except (RuntimeError, TypeError):
        full = Options(*options)  # For a message that names the argument.
        check_problem(Tensors.of(tensors, full.kind_a, full.kind_b), full.out_dtype, full.masked)
        raise
    if call is None:
        call = _plan(key, tensors, options)
    else:
        cache.hits += 1

    if not call.direct:
        return call.run(tensors, addresses)  # type: ignore[no-any-return]
    result: Tensor = mat_a.new_empty_strided(call.shape, call.strides, dtype=call.dtype)
    addresses.append(result.data_ptr())
    call.launch.queue(addresses, call.current_stream(call.device_index))
    return result


def _plan(key: Key, tensors: tuple[Any, ...], options: tuple[Any, ...]) -> "Call":
    """Token counts change with each step, so a plan is borrowed from another count if it can be."""
    rows, family = _family(key, tensors)
    relatives = _families.get(family, {})
    for relative in relatives.values():
        if rows in relative.other_rows:
            cache.hits += 1
            return _calls.keep(key, relative.with_rows(rows))
    full = Options(*options)
    call = Call(Tensors.of(tensors, full.kind_a, full.kind_b), full)
    if family and call.other_rows:
        _families.keep(family, relatives | {call.other_rows.start: call})
    return _calls.keep(key, call)


def _family(key: Key, tensors: tuple[Any, ...]) -> tuple[int, Key]:
    """The length of a ragged M or K, and a key for the calls that differ only in that."""
    offs, rest, scaled = tensors[2], key[2:], len(tensors) == len(BUFFERS)
    match key[:2]:
        case (rows, k), (_, _, _) as weights:
            fixed = (k, weights)
        case (m, rows), (same, n) if rows == same and not scaled:
            fixed = (m, n)
        case _:
            return 0, ()
    # Strides mean nothing where there is one row or none.
    if offs is None or not 1 < rows <= MAX_EXTENT:
        return 0, ()
    if scaled and "mat_a_scale" in rest:
        at = rest.index("mat_a_scale") + 1
        if rest[at][:1] != (rows,):
            return 0, ()
        strides = "columns" if rest[at + 1] == (1, rows) else rest[at + 1]
        rest = (*rest[:at], rest[at][1:], strides, *rest[at + 2 :])
    return rows, (fixed, rest)


class Call:
    """The kernel for some sizes, strides and types, and the copies that it needs."""

    def __init__(self, tensors: Tensors, options: Options) -> None:
        problem = check_problem(tensors, options.out_dtype, options.masked)
        out = tensors.out
        if isinstance(out, Tensor):
            refuse_repeats("out", out)
        self.options = options
        self.shape, self.dtype = problem.shape("out"), problem.dtype
        self.strides = problem.result_strides()

        place = Place.of(tensors.mat_a.device)
        self.current_stream, self.device_index = place.current_stream, place.device.index
        target, emulate = place.target()
        kernel, buffers = choose_kernel(problem, tensors, options, target, emulate)
        self.launch = Launch(kernel, [buffer.view.pack() for buffer in buffers], place.device)
        self.direct = out is None and not any(buffer.layout.copied for buffer in buffers)
        *inputs, self.result = buffers
        self.copied_inputs = [
            (position, BUFFERS.index(buffer.name), buffer)
            for position, buffer in enumerate(inputs)
            if buffer.layout.copied
        ]
        self.spans = [buffer.span_bytes for buffer in buffers]
        self.ragged_dims = [
            (position, dim)
            for position, buffer in enumerate(buffers)
            for dim, symbol in enumerate(buffer.dims)
            if symbol == problem.form.ragged
        ]
        # A contiguous ragged dimension could outgrow the stride beside it.
        fits = self.direct and all(
            buffers[position].view.strides[dim] != 1 or buffers[position].name == "mat_a_scale"
            for position, dim in self.ragged_dims
        )
        self.ragged_strides, most_rows = [], MAX_EXTENT
        if isinstance(q := tensors.mat_a, Quantized):
            fits &= not q.transposed and not q.swizzled and block_of(q)[0] == 1
            if q.scale.stride() == (1, q.shape[0]):  # Columns with no gap, as `quantize` gives.
                position = [buffer.name for buffer in buffers].index("mat_a_scale")
                limit = kernel._plan["buffers"][position]["max_stride_bytes"]
                self.ragged_strides, most_rows = [(position, 1)], limit // q.scale.itemsize
        self.other_rows = range(0)
        if fits and problem.form.ragged:
            rounded = functools.partial(round_rows, problem=problem, options=options, target=target)
            every, own = range(most_rows + 1), rounded(problem.sizes[problem.form.ragged])
            self.other_rows = range(
                bisect_left(every, own, key=rounded), bisect_right(every, own, key=rounded)
            )

    def with_rows(self, rows: int) -> "Call":
        call = Call.__new__(Call)
        vars(call).update(vars(self))
        call.launch = self.launch.resized(self.ragged_dims, self.ragged_strides, rows)
        if len(self.shape) == 2:
            call.shape = (rows, self.shape[1])
        return call

    def run(self, tensors: tuple[Any, ...], addresses: list[int]) -> Any:
        """For a call that has `out` or needs a copy. `addresses` are those of `tensors`."""
        copies = []  # They must live until the launch is queued.
        for position, index, buffer in self.copied_inputs:
            copies.append(buffer.copy(tensors[index]))
            addresses[position] = copies[-1].data_ptr()

        out = tensors[-1]
        stream = self.current_stream(self.device_index)
        if type(out) is Separate:
            return self._run_separately(out, addresses[:-1], stream)
        if out is None:
            out = tensors[0].new_empty_strided(self.shape, self.strides, dtype=self.dtype)
            addresses.append(out.data_ptr())
        else:
            _announce_write(out)

        start = addresses[-1]
        if not self.result.layout.copied and not self._overlaps(addresses, start, self.spans[-1]):
            self.launch.queue(addresses, stream)
            return out
        staged = self.result.empty(out)
        if self.options.accumulate:
            staged.copy_(out.detach())
        self.launch.queue([*addresses[:-1], staged.data_ptr()], stream)
        out.detach().copy_(staged)
        return out

    def _run_separately(self, out: Separate, inputs: list[int], stream: int) -> Sequence[Tensor]:
        for matrix in out.matrices:
            _announce_write(matrix)
        refuse_shared_memory(out.matrices)
        shape, strides = self.result.layout.view
        size = span(View(shape[1:], strides[1:])) * self.dtype.itemsize
        starts, staged = out.addresses, None
        if self.result.layout.copied or (
            self._overlaps(inputs, min(starts), max(starts) + size - min(starts))
            and any(self._overlaps(inputs, start, size) for start in starts)
        ):
            staged = self.result.empty(out.matrices[0]).unbind()
            starts = [matrix.data_ptr() for matrix in staged]
            if self.options.accumulate:
                torch._foreach_copy_(staged, [matrix.detach() for matrix in out.matrices])
        table = address_table(starts, out.device)
        self.launch.queue([*inputs, table.data_ptr()], stream)
        if staged:
            torch._foreach_copy_([matrix.detach() for matrix in out.matrices], staged)
        return out.matrices

    def _overlaps(self, addresses: list[int], start: int, size: int) -> bool:
        """Whether an input may lie within these bytes."""
        for position in range(len(self.spans) - 1):
            address = addresses[position]
            if address < start + size and start < address + self.spans[position]:
                return True
        return False


def _announce_write(out: Tensor) -> None:
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise ArgumentError("out was made in inference mode, and cannot be written outside it")
    torch.autograd.graph.increment_version(out)


def choose_kernel(
    problem: Problem, tensors: Tensors, options: Options, target: str, emulate: bool
) -> tuple[Kernel, list[Buffer]]:
    """The kernel, and how it takes each of its buffers."""
    copied: set[str] = set()
    while True:
        ir, buffers = write_function(problem, tensors, options, target, copied)
        kernel = compile(ir, target=target, emulate=emulate, elide_padding=options.elide_padding)
        # Only the kernel knows how long a stride it can address.
        plans = zip(buffers, kernel._plan["buffers"], strict=True)
        too_far = {buffer.name for buffer, plan in plans if _too_far(buffer, plan)}
        if too_far <= copied:
            return kernel, buffers
        copied |= too_far


def _too_far(buffer: Buffer, plan: dict[str, Any]) -> bool:
    limit: int | None = plan.get("max_stride_bytes")  # An unused buffer has none.
    step = max(buffer.layout.view.strides[-2:]) * buffer.dtype.itemsize
    return limit is not None and step > limit
