"""Arguments that do not fit are refused before anything is compiled, and the cause is named."""

import pytest
import torch

import gg
from gg.torch import grouped_mm
from support import BF16, DEVICE, F16, F32, kernel_requests


def zeros(*shape, dtype=BF16):
    return torch.zeros((), dtype=dtype, device=DEVICE).expand(shape)


FITTING = {"mat_a": zeros(10, 8), "mat_b": zeros(3, 8, 16), "offs": zeros(3, dtype=torch.int32)}
CHANGES = [
    ({"mat_a": None}, "mat_a must be a tensor, not NoneType"),
    ({"offs": [1, 2, 3]}, "offs must be a tensor, not list"),
    ({"alpha": 0.5}, "alpha must be a tensor, not float"),
    ({"mat_a": zeros(8)}, r"mat_a must be 2-D or 3-D, but has shape \[8\]"),
    ({"mat_a": zeros(10, 7)}, "K is both 7 and 8"),
    ({"mat_a": zeros(10, 8).to_sparse()}, "mat_a must be a dense tensor"),
    ({"mat_b": zeros(3, 8, 16, dtype=F16)}, "mat_a is bfloat16 but mat_b is float16"),
    ({"mat_a": zeros(10, 8, dtype=torch.float64)}, "mat_a cannot be torch.float64"),
    ({"mat_b": zeros(3, 8, 16).to("meta")}, "mat_b is on meta"),
    ({"offs": None}, "offs is needed"),
    ({"mat_a": zeros(3, 10, 8)}, "offs must be None"),
    ({"offs": zeros(3)}, "offs must be int32 or int64"),
    ({"offs": zeros(3, 1, dtype=torch.int32)}, r"offs must have shape \[G\]"),
    ({"bias": zeros(16)}, r"bias must have shape \[G, N\]"),
    ({"bias": zeros(3, 15)}, "N is both 16 and 15"),
    ({"alpha": zeros(3)}, "alpha must be float32"),
    ({"out_dtype": torch.int8}, "out_dtype must be .* not torch.int8"),
    ({"out_dtype": "float32"}, "out_dtype must be .* not 'float32'"),
    ({"out_dtype": [F32]}, r"out_dtype must be .* not \[torch.float32\]"),
    ({"out_dtype": 0}, "out_dtype must be .* not 0"),
    ({"mat_a": zeros(10, 8).to("meta"), "out_dtype": 6}, "out_dtype must be .* not 6"),
    ({"bias": zeros(3, 16).to_sparse()}, "bias must be a dense tensor"),
    ({"out": zeros(10, 16).to_sparse()}, "out must be a dense tensor"),
    ({"accumulate": True}, "needs `out`"),
    ({"out": zeros(9, 16).clone()}, "M is both 10 and 9"),
    ({"out": zeros(10, 16)}, "elements of out share memory"),
    ({"out": zeros(10, 16).clone(), "out_dtype": F32}, "but out_dtype is float32"),
    ({"mat_a": zeros(2**30 + 1, 8)}, "1073741825, which is negative or past the limit"),
    ({"mat_b": zeros(2**24 + 1, 8, 16)}, "G is past the limit of 16777216"),
]


@pytest.mark.parametrize("change, message", CHANGES, ids=[message for _, message in CHANGES])
def test_refusals(change, message):
    before = kernel_requests()
    with pytest.raises(gg.ArgumentError, match=message):
        grouped_mm(**FITTING | change)
    assert kernel_requests() == before


def test_a_jagged_operand():
    jagged = torch.nested.nested_tensor([zeros(3, 8), zeros(2, 8)], layout=torch.jagged)
    with pytest.raises(gg.ArgumentError, match=r"mat_a must be a dense tensor, not torch\.jagged"):
        grouped_mm(jagged, zeros(2, 8, 16))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_nested_operand():
    with pytest.raises(gg.ArgumentError, match="mat_a must be a dense tensor, not a nested one"):
        grouped_mm(torch.nested.nested_tensor([zeros(3, 8), zeros(2, 8)]), zeros(2, 8, 16))


def test_a_wrong_number_of_offsets():
    with pytest.raises(gg.OffsetsError, match="G is both 3 and 4"):
        grouped_mm(**FITTING | {"offs": zeros(4, dtype=torch.int32)})


def test_a_weight_whose_storage_was_freed():
    """Sharded training frees a gathered weight like this."""
    weight = FITTING["mat_b"].clone()
    weight.untyped_storage().resize_(0)
    with pytest.raises(gg.ArgumentError, match="storage of mat_b has been freed"):
        grouped_mm(**FITTING | {"mat_b": weight})


def test_an_unknown_target(monkeypatch):
    monkeypatch.setenv("GG_EMULATE" if DEVICE == "cpu" else "GG_TARGET", "sm_12")
    with pytest.raises(gg.Error, match=r"unknown target 'sm_12'.*sm_90a"):
        grouped_mm(**FITTING)
