"""A product on real tensors, with no autograd.

`inputs` are in the order of `NAMES`. `settings` are `out_dtype`, `strict`, `masked`, and the kind
of each operand.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._operations import Format, Kind, ProductOptions, Tuning
from gg.torch._checks import TYPES, require_out_dtype
from gg.torch._device import device_of
from gg.torch._problem import NAMES, Tensors, check_problem
from gg.torch._run import Call, bind, run
from gg.torch._separate import address_table, addresses_of, refuse_repeats, stack_of


@functools.cache
def call_of(
    settings: tuple[Any, ...], accumulate: bool = False, separate: int = 0, *tuning: Any
) -> Call:
    out_dtype, strict, masked, kind_a, kind_b = settings
    require_out_dtype(out_dtype)
    options = ProductOptions(
        tuning=Tuning(*tuning),
        a=Format.of(kind_a),
        b=Format.of(kind_b),
        outType=TYPES.get(out_dtype, 0),
        strict=bool(strict),
        masked=masked,
        accumulate=bool(accumulate),
        denseOut=bool(torch.version.hip),  # As torch._grouped_mm's are there.
        separate=separate,
    )

    def check(*given: Any) -> None:
        tensors = Tensors.of((*given, None)[: len(NAMES)], kind_a, kind_b)
        check_problem(tensors, out_dtype, masked)
        device_of(tensors.mat_a.device)
        if tensors.out is not None and not separate:
            refuse_repeats("out", tensors.out)

    return Call(Kind.PRODUCT, options, NAMES, check)


def multiply_into(
    inputs: tuple[Any, ...],
    settings: tuple[Any, ...],
    outs: Sequence[Tensor],
    separate: bool,
    accumulate: bool,
    *tuning: Any,
) -> None:
    if not torch.is_inference_mode_enabled() and any(map(Tensor.is_inference, outs)):
        raise ArgumentError("out was made in inference mode, and cannot be written outside it")
    torch.autograd.graph.increment_version(outs)
    if not separate:
        run(call_of(settings, accumulate, 0, *tuning), (*inputs, outs[0]))
        return

    stack = describe_list(inputs, outs)
    addresses, strides = addresses_of(outs), {matrix.stride() for matrix in outs}
    alignment = math.gcd(16, *addresses)
    read = {t.untyped_storage().data_ptr() for t in inputs if t is not None}
    if (
        len(strides) == 1
        and 1 in stack.stride()[1:]
        and min(stack.shape[1:]) > 1
        and alignment >= stack.itemsize
        and read.isdisjoint(matrix.untyped_storage().data_ptr() for matrix in outs)
    ):
        call = call_of(settings, accumulate, alignment, *tuning)
        bind(call, (*inputs, stack)).run(
            (*inputs, stack), NAMES, address_table(addresses, stack.device)
        )
    else:
        plain = [matrix.detach() for matrix in outs]
        staged = torch.stack(plain) if accumulate else stack.new_empty(stack.shape)
        run(call_of(settings, accumulate, 0, *tuning), (*inputs, staged))
        torch._foreach_copy_(plain, staged.unbind())


def describe_list(inputs: Sequence[Any], outs: Sequence[Tensor]) -> Tensor:
    if inputs[0].dim() != inputs[1].dim():
        raise ArgumentError(
            "out can be a list only where the result is [G, M, N], such as a weight gradient"
        )
    return stack_of(outs)
