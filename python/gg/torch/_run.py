"""The one way from PyTorch's tensors to launches. The library plans them, and remembers that."""

from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p, py_object
from typing import Any

import torch
from torch import Tensor

from gg._library import Device, api, check, pass_on_warnings
from gg._operations import (
    ALLOCATE,
    RELEASE,
    Allocator,
    Kind,
    Operation,
    Options,
    call_on,
    find_objects,
    plan_objects,
)
from gg.torch._checks import DTYPES, refuse_freed
from gg.torch._device import current_stream, quick_allocator

# Past this, each tensor is allocated at its first use and freed after its last. That costs the host
# more than one workspace does, but less than the device then needs.
LARGE_WORKSPACE = 4 << 20


class Call:
    """A kind of call with its options. `check` refuses tensors, in PyTorch's words."""

    def __init__(
        self, kind: Kind, options: Options, names: Sequence[str], check: Callable[..., Any]
    ) -> None:
        self.options, self.names, self.check = options, names, check
        self.pointer = call_on(Tensor, kind, options)


class Bound(Operation):
    """With what PyTorch must know of its tensors."""

    def __init__(self, handle: c_void_p, device: Device, tensors: Sequence[Any]) -> None:
        super().__init__(handle)
        self.current_stream, self.device_index = current_stream(device), device.index
        self.empty = quick_allocator(device.kind, device.index)
        self.given = [
            (index, tensor.itemsize, span)
            for index, tensor in enumerate(tensors)
            if tensor is not None and (span := api.ggOperationTensorBytes(handle, index))
        ]
        self.results = {
            index: (tuple(t.sizes[: t.rank]), tuple(t.strides[: t.rank]), DTYPES[t.type])
            for index in range(len(tensors), self.count)
            if (t := api.ggOperationTensor(handle, index)).type
        }

    def run(self, tensors: Sequence[Any], names: Sequence[str], table: Any = None) -> list[Tensor]:
        """The results that come after the `tensors`. A `table` stands for the last tensor."""
        addresses = [0] * self.count
        for index, itemsize, span in self.given:
            tensor = tensors[index]
            if tensor.untyped_storage().nbytes() < tensor.storage_offset() * itemsize + span:
                refuse_freed(names[index], tensor)
            addresses[index] = tensor.data_ptr()
        if table is not None:
            addresses[-1] = table.data_ptr()
        like, stream = tensors[0], self.current_stream(self.device_index)
        if self.workspace_bytes > LARGE_WORKSPACE:
            return self._run_sparingly(like, addresses, stream)
        results = []
        for index, described in self.results.items():
            results.append(result := self.empty(like, *described))
            addresses[index] = result.data_ptr()
        if self.workspace_bytes:
            workspace = self.empty(like, (self.workspace_bytes,), (1,), torch.uint8)
            self.queue(addresses, workspace.data_ptr(), stream)
        else:
            self.queue(addresses, 0, stream)
        return results

    def _run_sparingly(self, like: Tensor, addresses: list[int], stream: int) -> list[Tensor]:
        held: dict[int, Tensor] = {}
        errors: list[BaseException] = []

        def make(index: int, size: int = 0) -> Tensor:
            described = self.results.get(index) or ((size,), (1,), torch.uint8)
            return held.setdefault(index, self.empty(like, *described))

        def allocate(_: Any, index: int, size: int) -> int:
            try:
                return make(index, size).data_ptr()
            except BaseException as error:  # None can pass through the library.
                errors.append(error)
                return 0

        allocator = Allocator(None, ALLOCATE(allocate), RELEASE(lambda _, i, __: held.pop(i)))
        pointers = (c_void_p * self.count)(*addresses)
        try:
            status = api.ggRunWithAllocator(
                self.handle, pointers, self.count, byref(allocator), stream
            )
            if errors:
                raise errors.pop()
            check(status)
            return [held[index] if index in held else make(index) for index in self.results]
        finally:
            held.clear()  # A callback is in a cycle of references, so it lives on.


# By the library's identity of each, which lasts while it is held here.
_bound: dict[int, Bound] = {}


def bind(call: Call, tensors: tuple[Any, ...]) -> Bound:
    found = find_objects(call.pointer, py_object(tensors))
    if bound := _bound.get(found):
        return bound
    if not found:
        call.check(*tensors)
    handle, identity, device = c_void_p(), c_void_p(found), Device()
    check(plan_objects(call.pointer, py_object(tensors), *map(byref, (handle, identity, device))))
    if len(_bound) >= 1 << 13:
        _bound.clear()
    bound = _bound[identity.value or 0] = Bound(handle, device, tensors)
    pass_on_warnings()
    return bound


def run(call: Call, tensors: tuple[Any, ...]) -> list[Tensor]:
    return bind(call, tensors).run(tensors, call.names)
