"""Whole functions of IR, against PyTorch."""

from pathlib import Path

import pytest
import torch

import gg
from gg.torch._device import target_of
from support import DEVICE, F32, assert_exact, integers, kernels_made, needs_gpu, offsets, reference

X, W, ENDS = "tensor<?x16xf32>", "tensor<2x16x16xf32>", "tensor<2xi32>"
TURNED = "tensor<16x?xf32, #grouped_mm.layout<column_major>>"


def compiled(function):
    target, emulate = target_of(DEVICE)
    return gg.compile(function, target=target, emulate=emulate)


def unset(*shape):
    return torch.full(shape, torch.nan, device=DEVICE)


def chain():
    return compiled(f"""
        func.func @f(%x: {X}, %w: {W}, %o: {ENDS}) -> {X} {{
          %h = grouped_mm.matmul %x, %w offsets %o : {ENDS} tail zero : {X}, {W} -> {X}
          %e = tensor.empty() : {W}
          %t = linalg.transpose ins(%w : {W}) outs(%e : {W}) permutation = [0, 2, 1]
          %y = grouped_mm.matmul %h, %t offsets %o : {ENDS} tail zero : {X}, {W} -> {X}
          return %y : {X}
        }}""")


@pytest.mark.emulated
def test_every_range_of_rows_is_compiled_at_once():
    kernel, w, before = chain(), integers(2, 16, 16, dtype=F32), None
    assert len(kernel.plan["variants"]) > 1
    for rows in (0, 1, 24, 25, 192, 193, 400):
        x, y, counts = integers(rows, 16, dtype=F32), unset(rows + 1, 16), [rows // 3, rows // 2]
        before = before or kernels_made()
        gg.torch.launch(kernel, x, w, offsets(counts), y[:rows])
        assert_exact(y[:rows], reference(reference(x, w, counts), w.mT, counts), F32)
        assert y[rows].isnan().all()
    assert kernels_made() == before


def test_a_wrong_size_is_refused_before_any_launch():
    x, w, y = integers(5, 16, dtype=F32), integers(2, 16, 16, dtype=F32), unset(6, 16)
    with pytest.raises(gg.ArgumentError, match=r"in gg_f_matmul.*M.* is 6, but in lhs it is 5"):
        gg.torch.launch(chain(), x, w, offsets([2, 3]), y)
    assert y.isnan().all()


@pytest.mark.emulated
def test_an_argument_that_is_summed_onto_keeps_its_value_for_other_readers():
    sums = f": {W} {{expected_rows = 64}} : {TURNED}, {X} -> {W}"
    kernel = compiled(f"""
        func.func @f(%a: {TURNED}, %x: {X}, %o: {ENDS}, %s: {W}) -> ({W}, {W}, {X}) {{
          %once = grouped_mm.matmul %a, %x offsets %o : {ENDS} accumulate %s {sums}
          %twice = grouped_mm.matmul %a, %x offsets %o : {ENDS} accumulate %once {sums}
          %y = grouped_mm.matmul %x, %s offsets %o : {ENDS}
              {{expected_rows = 64}} : {X}, {W} -> {X}
          return %twice, %s, %y : {W}, {W}, {X}
        }}""")
    x, old, counts = integers(9, 16, dtype=F32), integers(2, 16, 16, dtype=F32), [4, 5]
    total, copy, y = old.clone(), unset(2, 16, 16), unset(9, 16)
    gg.torch.launch(kernel, x.mT, x, offsets(counts), total, copy, y)
    assert_exact(total, old.cpu() + 2 * reference(x.mT, x, counts), F32)
    assert_exact(copy, old.cpu(), F32)
    assert_exact(y, reference(x, old, counts), F32)


SMOOTH = "exp exp2 expm1 log log1p log2 log10 sqrt rsqrt sin cos tan sinh cosh tanh erf erfc"
RULES = {f"math.{name} %a : f32": getattr(torch, name) for name in SMOOTH.split()} | {
    "math.absf %n : f32": lambda a: (-a).abs(),
    "math.floor %a : f32": torch.floor,
    "math.powf %a, %a : f32": lambda a: a**a,
    "math.fpowi %a, %three : f32, i32": lambda a: a**3,
    "math.fma %a, %a, %n : f32": lambda a: a * a - a,
    "math.copysign %a, %n : f32": torch.neg,
    "arith.divf %half, %a : f32": lambda a: 0.5 / a,
    "arith.subf %half, %a : f32": lambda a: 0.5 - a,
    "arith.maxnumf %half, %a : f32": lambda a: a.clamp(min=0.5),
    "arith.minimumf %a, %half : f32": lambda a: a.clamp(max=0.5),
}


def test_each_rule_of_the_derivative_agrees_with_autograd():
    """Each value of the gate chooses one function of the up value."""
    lines = []
    for number, text in enumerate(RULES):
        lines += [
            f"%v{number} = {text}",
            f"%k{number} = arith.constant {number}.0 : f32",
            f"%c{number} = arith.cmpf oeq, %gate, %k{number} : f32",
            f"%s{number + 1} = arith.select %c{number}, %v{number}, %s{number} : f32",
        ]
    region = f"""{{
        ^bb0(%gate: f32, %a: f32):
          %s0 = arith.constant 0.0 : f32
          %half = arith.constant 0.5 : f32
          %three = arith.constant 3 : i32
          %n = arith.negf %a : f32
          {chr(10).join(lines)}
          grouped_mm.yield %s{len(RULES)}
        }}"""
    x, ids, p = "tensor<?x4xf32>", "tensor<?x1xi32>", "tensor<?x1xf32>"
    up, down = "tensor<1x4x8xf32>", "tensor<1x4x4xf32>"
    kept = f"tensor<?x8xf32>, tensor<1xi32>, tensor<?xi32>, {ids}, tensor<?xf32>"
    kernel = compiled(f"""
        func.func @f(%x: {x}, %ids: {ids}, %p: {p}, %u: {up}, %d: {down}, %dy: {x}) -> {x} {{
          %y, %k:5 = grouped_mm.moe %x[%ids] weights %p up %u down %d as concatenated
              {{expected_rows = 64}} : ({x}, {ids}, {p}, {up}, {down}) -> ({x}, {kept}) {region}
          %dx = grouped_mm.moe_backward %dy of %x kept (%k#0, %k#1, %k#2, %k#3, %k#4) up %u down %d
              as concatenated for ["x"] {{expected_rows = 64}}
              : ({x}, {x}, {kept}, {up}, {down}) -> {x} {region}
          return %dx : {x}
        }}""")
    values = torch.tensor([0.2, 0.7, 1.3])
    tokens = torch.zeros(len(RULES) * 3, 4)
    tokens[:, :2] = torch.cartesian_prod(torch.arange(len(RULES)).float(), values)
    w_up = torch.zeros(1, 4, 8)
    w_up[0, 0, :4] = w_up[0, 1, 4:] = 1
    dy = torch.eye(1, 4).repeat(len(tokens), 1)
    given = (
        tokens,
        torch.zeros(len(tokens), 1, dtype=torch.int32),
        dy[:, :1],
        w_up,
        torch.eye(4)[None],
        dy,
    )
    gg.torch.launch(kernel, *(t.to(DEVICE) for t in given), dx := unset(len(tokens), 4))
    for (text, function), got in zip(RULES.items(), dx[:, 1].cpu().view(-1, 3), strict=True):
        (want,) = torch.autograd.grad(function(a := values.double().requires_grad_()).sum(), a)
        torch.testing.assert_close(got, want.float(), rtol=1e-4, atol=1e-6, msg=text)


@needs_gpu
def test_a_program_is_captured_with_its_workspace():
    x, w, y = integers(40, 16, dtype=F32), integers(2, 16, 16, dtype=F32), unset(40, 16)
    kernel, ends = chain(), offsets([0, 0])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        gg.torch.launch(kernel, x, w, ends, y)
    ends.copy_(offsets([7, 30]))
    graph.replay()
    assert_exact(y, reference(reference(x, w, [7, 30]), w.mT, [7, 30]), F32)


def test_damaged_bytecode_leaves_the_process_alive():
    whole = (Path(__file__).parents[1] / "Dialect/GroupedMM/Inputs/0.1.0.mlirbc").read_bytes()
    with pytest.raises(gg.CompileError, match="there is no function 'absent', only: "):
        gg.compile(whole, target="cpu", entry="absent")
    for place in range(16, 96, 2):
        damaged = whole[:place] + bytes([whole[place] ^ 0x38]) + whole[place + 1 :]
        with pytest.raises(gg.CompileError):
            gg.compile(damaged, target="cpu", entry="absent")
