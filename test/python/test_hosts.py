"""Inside other people's programs: pipeline schedules, profilers, and sharded parameters."""

import contextlib
import gc
import weakref

import pytest
import torch
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.pipelining._backward import stage_backward_input, stage_backward_weight
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import gg
from gg.torch import Quantized, grouped_mm, masked_grouped_mm, moe, quantize
from moe_support import HIDDEN, INNER, TOKENS, TOP, block
from support import FORMS, GROUPS, ROWS, K, N, example, integers, kernel_requests, offsets

PROJECTION = 2 * TOKENS * TOP * HIDDEN * INNER


def stage(kind):
    """A function of the input, the input, and the weights."""
    if kind.startswith("moe"):
        given = block()
        x, weights = given.pop("x"), [given["w_up"], given["w_down"]]
        given["activation"] = "swiglu" if kind == "moe" else lambda g, u: g.atan() * u
        return lambda x: moe(x * 1, **given), x, weights
    x, w, _, offs = example("forward")
    product = torch._grouped_mm if kind == "installed" else grouped_mm
    if kind == "checkpointed":
        return lambda x: checkpoint(product, x * 1, w, offs=offs, use_reentrant=False) * 1, x, [w]
    return lambda x: product(x * 1, w, offs=offs).add_(1), x, [w]


@pytest.mark.filterwarnings("ignore:gg runs these experts unfused")
@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize("kind", ["product", "installed", "checkpointed", "moe", "moe unfused"])
def test_a_backward_pass_in_two_parts(kind, watched, installed):
    run, x, weights = stage(kind)
    leaves = [tensor.requires_grad_() for tensor in (x, *weights)]
    y = run(x)
    dy = torch.randn_like(y)
    want = torch.autograd.grad(y, leaves, dy)
    with torch.profiler.profile() if watched else contextlib.nullcontext():
        (dx,), groups = stage_backward_input([run(x)], [dy], [x], iter(weights))
        gc.collect()
        stage_backward_weight(iter(weights), groups)
    torch.testing.assert_close([dx, *(w.grad for w in weights)], want, rtol=0, atol=0)


def test_each_part_of_a_product_launches_one_kernel():
    run, x, [w] = stage("product")
    w.requires_grad_()
    y, before = run(x.requires_grad_()), kernel_requests()
    _, groups = stage_backward_input([y], None, [x], iter([w]))
    assert kernel_requests() == before + 1
    stage_backward_weight(iter([w]), groups)
    assert kernel_requests() == before + 2


def test_the_parts_of_a_block_share_only_one_product():
    run, x, weights = stage("moe")
    for leaf in (x, *weights):
        leaf.requires_grad_()
    y = run(x)
    for leaves, products in (([x], 3), (weights, 4)):
        with FlopCounterMode(display=False) as counter:
            torch.autograd.grad(y, leaves, torch.ones_like(y), retain_graph=leaves is not weights)
        assert counter.get_total_flops() == products * PROJECTION


def test_a_part_that_never_comes_leaks_nothing():
    x, w, _, offs = example("forward")
    hidden = x.requires_grad_() * 1
    kept = weakref.ref(hidden)
    y = grouped_mm(hidden, w.requires_grad_(), offs=offs) * 1
    stage_backward_input([y], None, [x], iter([w]))
    del hidden
    gc.collect()
    assert kept() is None


def flops_of(run):
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()


@pytest.mark.parametrize("form", FORMS)
def test_the_flops_of_a_product(form, installed):
    a, b, _, offs = example(form)
    want = 2 * ROWS * K * N * (GROUPS if form == "batched" else 1)
    assert flops_of(lambda: torch._grouped_mm(a, b, offs)) == want
    out = grouped_mm(a, b, offs=offs)
    assert flops_of(lambda: grouped_mm(a, b, offs=offs, out=out)) == want
    a.requires_grad_(), b.requires_grad_()
    assert flops_of(lambda: grouped_mm(a, b, offs=offs).sum().backward()) == 3 * want


def test_flops_count_elements_of_fp4():
    (a, b, *_), counts = example("batched"), offsets([1] * GROUPS)
    packed = quantize(b.mT, "mxfp4").mT
    assert flops_of(lambda: masked_grouped_mm(a, packed, counts)) == 2 * GROUPS * ROWS * K * N


class Experts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.given, self.act = block(), torch.nn.SiLU()
        self.w_up, self.w_down = (torch.nn.Parameter(self.given.pop(n)) for n in ("w_up", "w_down"))

    def forward(self):
        weights = {"w_up": self.w_up, "w_down": self.w_down}
        return moe(**self.given, **weights, activation=lambda gate, up: self.act(gate) * up)


@pytest.mark.filterwarnings("error:gg runs these experts unfused")
def test_trackers_see_the_fused_block(unwarned):
    experts = Experts()
    assert flops_of(lambda: experts().sum().backward()) == (3 + 4) * PROJECTION
    with MemTracker() as tracker:
        experts().sum().backward()
    assert sum(each["Total"] for each in tracker.get_tracker_snapshot("peak").values()) > 0


def test_a_profile_names_the_operators():
    (a, b, _, offs), experts = example("forward"), Experts()
    with torch.profiler.profile() as profile:
        grouped_mm(a, quantize(b.mT, "mxfp8").mT, offs=offs)
        grouped_mm(a, b, offs=offs)
        experts().sum().backward()
    names = {event.name for event in profile.events()}
    for operator in ("grouped_mm", "general_mm", "quantize", "moe_forward", "moe_backward"):
        assert f"gg::{operator}" in names


def in_a_flat_parameter(tensor):
    flat = tensor.new_zeros(64 + tensor.numel())
    return flat[64:].view(tensor.shape).copy_(tensor)


@pytest.mark.parametrize("kept_bytes", [0, 130])
def test_freed_and_shrunk_storage_is_refused(kept_bytes):
    def freed(tensor):
        view = in_a_flat_parameter(tensor)
        view.untyped_storage().resize_(kept_bytes)
        return view

    (a, b, _, offs), given = example("forward"), block()
    q, sums = quantize(b.mT, "mxfp8"), integers(GROUPS, K, K)
    lost = Quantized(q.data, in_a_flat_parameter(q.scale), "mxfp8")
    lost.scale.untyped_storage().resize_(kept_bytes)
    calls = [
        lambda: grouped_mm(a, freed(b), offs=offs),
        lambda: grouped_mm(a, b, offs=freed(offs)),
        lambda: grouped_mm(a, lost.mT, offs=offs),
        lambda: grouped_mm(a.T, a, offs=offs, out=freed(sums)),
        lambda: grouped_mm(a.T, a, offs=offs, out=[*sums[1:], freed(sums[0])]),
        lambda: torch.autocast(a.device.type, torch.float16)(grouped_mm)(a, freed(b), offs=offs),
        lambda: quantize(freed(b), "nvfp4"),
        *(lambda name=name: moe(**given | {name: freed(given[name])}) for name in given),
    ]
    for call in calls:
        with pytest.raises(gg.ArgumentError, match="freed or shrunk"):
            call()


@pytest.mark.parametrize("kind", ["product", "moe"])
def test_weights_that_are_freed_before_the_backward_pass(kind):
    run, x, weights = stage(kind)
    y = run(x.requires_grad_())
    weights[0].untyped_storage().resize_(0)
    # PyTorch refuses to transpose such a tensor.
    with pytest.raises(RuntimeError, match=r"freed or shrunk|storage of size 0"):
        y.sum().backward()
