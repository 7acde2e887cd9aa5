"""A product through `ggPlanProduct` and `ggRun` alone. PyTorch only lends the memory."""

import weakref
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor

from gg._library import api, check
from gg._operations import Description
from gg.bench._tuning import describe
from gg.torch._checks import DTYPES
from gg.torch._device import device_of
from gg.torch._multiply import call_of
from gg.torch._quantized import take_apart

api.ggOperationTensor.restype = Description
api.ggOperationTensorBytes.restype = api.ggOperationWorkspaceBytes.restype = c_size_t


class Product:
    """Takes the arguments of `grouped_mm`, or with `counts` those of `masked_grouped_mm`."""

    def __init__(self, a: Any, b: Any, **options: Any) -> None:
        (kind_a, data_a, *scales_a), (kind_b, data_b, *scales_b) = take_apart(a), take_apart(b)
        out, bias, alpha = map(options.get, ("out", "bias", "alpha"))
        self.device, self.handle, self.table = data_a.device, c_void_p(), None
        groups = options.get("counts", options.get("offs"))
        self.inputs = data_a, data_b, groups, bias, alpha, *scales_a, *scales_b
        if separate := isinstance(out, list):
            self.table = torch.tensor([each.data_ptr() for each in out], device=self.device)
        settings = options.get("out_dtype"), False, "counts" in options, kind_a, kind_b
        _, address, _ = call_of(settings, options.get("accumulate", False), 16 * separate)
        tensors = *self.inputs, out[0].expand(len(out), -1, -1) if isinstance(out, list) else out
        described = (Description * len(tensors))(*map(describe, tensors))
        device = device_of(self.device)
        check(api.ggPlanProduct(described, len(tensors), address, device, byref(self.handle)))
        weakref.finalize(self, api.ggOperationDestroy, self.handle)
        self.out = out

    def _allocate(self, size: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self.device)

    def _allocate_result(self) -> Tensor:
        index = c_size_t(len(self.inputs))
        like = api.ggOperationTensor(self.handle, index)
        flat = self._allocate(api.ggOperationTensorBytes(self.handle, index))
        shape, strides = like.sizes[: like.rank], like.strides[: like.rank]
        return flat.view(DTYPES[like.type]).as_strided(shape, strides)

    def __call__(self) -> Any:
        out = self._allocate_result() if self.out is None else self.out
        tensors = *self.inputs, out if self.table is None else self.table
        addresses = (c_void_p * len(tensors))(*(t if t is None else t.data_ptr() for t in tensors))
        workspace = self._allocate(api.ggOperationWorkspaceBytes(self.handle))
        stream = torch.cuda.current_stream().cuda_stream if workspace.is_cuda else None
        memory = c_void_p(workspace.data_ptr()), c_size_t(len(workspace))
        check(api.ggRun(self.handle, addresses, c_size_t(len(tensors)), *memory, c_void_p(stream)))
        return out
