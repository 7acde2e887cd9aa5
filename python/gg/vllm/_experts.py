"""gg's blocks, as the experts of vLLM's modular kernel."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from vllm.model_executor.layers.fused_moe import modular_kernel as mk
from vllm.model_executor.layers.fused_moe import topk_weight_and_reduce as reducers

from gg.torch import experts, moe, warm_up
from gg.vllm._activations import options_for
from gg.vllm._weights import Projection

_warmed: set[str] = set()


class Experts(mk.FusedMoEExpertsModular):  # type: ignore[misc]
    """For tokens with their experts' ids. Tokens arrive wide, whatever the weights are."""

    def __init__(
        self, layer: Any, projections: tuple[Projection, Projection], tokens: str | None, **own: Any
    ) -> None:
        super().__init__(layer.moe_config, **own)
        self.layer, self.projections = layer, projections
        self.options = options_for(layer) | {"token_format": tokens}

    # vLLM asks these only while it chooses among its own kernels.
    _supports_current_device = _supports_no_act_and_mul = staticmethod(lambda: True)
    _supports_quant_scheme = _supports_activation = _supports_parallel_config = staticmethod(
        lambda *_: True
    )

    @staticmethod
    def activation_format() -> Any:
        return mk.FusedMoEActivationFormat.Standard

    def finalize_weight_and_reduce_impl(self) -> Any:
        return reducers.TopKWeightAndReduceNoOP()

    def workspace_shapes(self, M: int, N: int, K: int, *others: Any) -> tuple[tuple[int, ...], ...]:
        return (0,), (0,), (M, K)

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        expert_map: Tensor | None,
        apply_router_weight_on_input: bool,
        **others: Any,
    ) -> None:
        # In that case the dispatcher has applied them.
        weights = torch.ones_like(topk_weights) if apply_router_weight_on_input else topk_weights
        self.run(hidden_states, weights, topk_ids, expert_map, output)

    def run(
        self,
        x: Tensor,
        weights: Tensor,
        ids: Tensor,
        local: Tensor | None,
        out: Tensor | None = None,
    ) -> Tensor:
        ids = ids if local is None else _with_none(local, ids.dtype)[ids]
        return moe(x, ids, weights.float(), **self.arguments(), out=out)

    def arguments(self) -> dict[str, Any]:
        up, down = (one.of(self.layer) for one in self.projections)
        biases = [self.layer._parameters.get(name) for name in ("w13_bias", "w2_bias")]
        return dict(w_up=up, w_down=down, bias_up=biases[0], bias_down=biases[1], **self.options)

    def warm_up(self, ids_type: torch.dtype) -> None:
        """Compiles all that a batch can need, unless a layer like this one has."""
        outline = [(p.shape, p.dtype, p.device) for p in self.layer.parameters(recurse=False)]
        key = repr((type(self), self.moe_config, self.projections, self.options, outline, ids_type))
        if key not in _warmed:
            device = next(self.layer.parameters()).device
            x = torch.empty(
                self.moe_config.hidden_dim, dtype=self.moe_config.in_dtype, device=device
            )
            self._compile(x, ids_type)
            _warmed.add(key)

    def _compile(self, x: Tensor, ids_type: torch.dtype) -> None:
        config = self.moe_config
        ids, weights = (
            x.new_empty(config.experts_per_token, dtype=t) for t in (ids_type, torch.float32)
        )
        most = config.max_num_tokens * config.dp_size * config.pcp_size
        warm_up(x, ids, weights, **self.arguments(), max_tokens=most)


class BatchedExperts(Experts):
    """For a buffer of rows for each expert. The dispatcher weighs and sums their results."""

    @staticmethod
    def activation_format() -> Any:
        return mk.FusedMoEActivationFormat.BatchedExperts

    def finalize_weight_and_reduce_impl(self) -> Any:
        return reducers.TopKWeightAndReduceDelegate()

    def workspace_shapes(self, M: int, N: int, K: int, *others: Any) -> tuple[tuple[int, ...], ...]:
        return (0,), (0,), (self.moe_config.num_local_experts, M, K)

    def apply(  # type: ignore[override]
        self, output: Tensor, hidden_states: Tensor, expert_tokens_meta: Any, **others: Any
    ) -> None:
        counts = expert_tokens_meta.expert_num_tokens
        experts(hidden_states, counts=counts, **self.arguments(), out=output)

    def _compile(self, x: Tensor, ids_type: torch.dtype) -> None:
        groups = self.moe_config.num_local_experts
        rows = x.new_empty(groups, self.max_num_tokens * self.num_dispatchers, len(x))
        experts(rows, counts=x.new_zeros(groups, dtype=torch.int32), **self.arguments())


@functools.lru_cache(None)
def _with_none(local: Tensor, dtype: torch.dtype) -> Tensor:
    """An expert map whose last entry serves the id -1, which marks a token that is padding."""
    return F.pad(local, (0, 1), value=-1).to(dtype)
