"""`moe` and `experts`: a block of experts, forward and backward, as generated kernels."""

from collections.abc import Callable

from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._checks import require_tensors
from gg.torch._moe._block import Given, Pair, Weights
from gg.torch._moe._call import run_block


def moe(
    x: Tensor,
    expert_ids: Tensor,
    expert_weights: Tensor,
    w_up: Weights | tuple[Weights, Weights],
    w_down: Weights,
    *,
    activation: str | Callable[..., Tensor] = "swiglu",
    bias_up: Tensor | None = None,
    bias_down: Tensor | None = None,
    interleaved: bool = False,
    token_format: str | None = None,
    lora_up: Pair | None = None,
    lora_down: Pair | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Send each token through its experts, and sum their results by weight.

    With `e = expert_ids[t, j]`, row `t` of the result is the sum over `j` of

        expert_weights[t, j] * (activation(x[t] @ w_up[e] + bias_up[e]) @ w_down[e] + bias_down[e])

    An id outside the experts adds nothing, whatever its weight. The call does not wait for the
    device, and the same inputs give the same bits.

    Args:
        x: `[..., hidden]`, in bf16, f16 or f32.
        expert_ids: `[..., top]`, in int32 or int64.
        expert_weights: `[..., top]`.
        w_up: `[experts, hidden, 2 * inner]` for the gate and up columns of a gated activation, else
            `[experts, hidden, inner]`. Pass `.mT` of weights that are stored as `nn.Linear` does.
            It has the type of `x`, or is `Quantized`. Gate and up may also be a pair of tensors.
        w_down: `[experts, inner, hidden]`, likewise.
        activation: "swiglu", "geglu", "geglu_tanh", "clamped_swiglu" or "relu2"; or an elementwise
            function, of `(gate, up)` if `w_up` is gated and else of one tensor. A function that
            cannot be traced runs unfused, with one warning.
        bias_up: `[experts, w_up's columns]`.
        bias_down: `[experts, hidden]`.
        interleaved: The columns are gate, up, gate, up and so on. By default the gates come first.
        lora_up: An adapter `(a, b)`, of `[experts, hidden, rank]` and `[experts, rank, columns]`.
            The block acts as if the weight were `w_up + a @ b`, and never forms that sum.
        lora_down: Likewise, for `w_down`.
        out: Where to write the result. Such a call is not differentiable.
        token_format: "fp8_1x128" quantizes `x` and the activation's values on the way, so that the
            FP8 units multiply. It needs weights in FP8 or mxfp4. Gradients ignore that rounding.
    """
    matrices = w_up, w_down, bias_up, bias_down, lora_up, lora_down
    given = Given(x, expert_ids, expert_weights, *matrices, token_format)
    return run_block(given, activation, bool(interleaved), None, out)


def experts(
    rows: Tensor,
    w_up: Weights | tuple[Weights, Weights],
    w_down: Weights,
    *,
    offs: Tensor | None = None,
    counts: Tensor | None = None,
    row_weights: Tensor | None = None,
    activation: str | Callable[..., Tensor] = "swiglu",
    bias_up: Tensor | None = None,
    bias_down: Tensor | None = None,
    interleaved: bool = False,
    token_format: str | None = None,
    lora_up: Pair | None = None,
    lora_down: Pair | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`moe` without its routing and its sum, for rows that have been dispatched already.

    The result has the shape of `rows`. Spare and masked rows may hold anything, and come out zero.
    The arguments that are not listed here are those of `moe`.

    Args:
        rows: `[rows, hidden]` with `offs`, or `[experts, capacity, hidden]` with `counts`.
        offs: The end of each expert's rows, as `grouped_mm` takes them.
        counts: The number of each expert's rows, as `masked_grouped_mm` takes them.
        row_weights: A factor for each row's result, with the shape of `rows` but for `hidden`.
    """
    require_tensors(("rows", "offs", "counts", "row_weights"), (rows, offs, counts, row_weights), 1)
    if (offs is None) == (counts is None) or rows.dim() != (2 if counts is None else 3):
        raise ArgumentError(
            "experts takes rows of [rows, hidden] with offs, or of [experts, capacity, hidden] "
            f"with counts; rows are {list(rows.shape)}"
        )
    matrices = w_up, w_down, bias_up, bias_down, lora_up, lora_down
    given = Given(
        rows, None, row_weights, *matrices, token_format, offs if counts is None else counts
    )
    return run_block(given, activation, bool(interleaved), None, out)
