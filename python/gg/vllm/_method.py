"""Which of vLLM's expert layers gg serves, and how it takes them over.

A layer keeps vLLM's own method, which makes its parameters and whose name its loaders ask for. Only
what follows the loading is gg's.
"""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm.config import get_current_vllm_config
from vllm.logger import init_logger
from vllm.model_executor.layers.fused_moe import all2all_utils
from vllm.model_executor.layers.fused_moe import modular_kernel as mk
from vllm.model_executor.layers.fused_moe.config import FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase
from vllm.model_executor.layers.fused_moe.prepare_finalize import MoEPrepareAndFinalizeNoDPEPModular
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.quantization.utils.ocp_mx_utils import OCP_MX_BLOCK_SIZE

from gg._errors import ArgumentError
from gg._library import VERSION
from gg.torch._device import has_fp8_units
from gg.vllm._experts import BatchedExperts, Experts
from gg.vllm._schemes import scheme_of
from gg.vllm._weights import take_over

logger = init_logger("vllm.gg")


def install() -> None:
    choose = RoutedExperts._get_quant_method

    @functools.wraps(choose)
    def with_gg(layer: Any, *arguments: Any, **named: Any) -> Any:
        method = choose(layer, *arguments, **named)
        try:
            method.gg_scheme = scheme_of(layer, method)
        except ArgumentError as refusal:
            _leave(refusal)
            return method
        method.__class__ = _served(method.__class__)
        # It is part of the key of vLLM's compiled graphs, in which its own kernels pad the tokens.
        if isinstance(extra := get_current_vllm_config().additional_config, dict):
            extra["gg"] = VERSION
        return method

    if choose.__globals__ is not globals():
        RoutedExperts._get_quant_method = with_gg


def _leave(refusal: ArgumentError) -> None:
    logger.warning_once("gg leaves experts to vLLM's own kernels: %s", str(refusal))


@functools.cache
def _served(own: type) -> type:
    return type(own.__name__, (_Served, own), {"gg_own": own})


class _Served(FusedMoEMethodBase):  # type: ignore[misc]
    is_monolithic = skip_forward_padding = has_unpadded_output = False

    def maybe_roundup_sizes(self, *arguments: Any, **named: Any) -> tuple[int, int]:
        """Only as a dispatcher needs them, and as vLLM splits MXFP4 among ranks."""
        hidden, inner = FusedMoEMethodBase.maybe_roundup_sizes(self, *arguments, **named)
        return hidden, inner + (-inner % OCP_MX_BLOCK_SIZE if self.gg_scheme.mxfp4 else 0)

    def get_fused_moe_quant_config(self, layer: Any) -> Any:
        """With this one, no dispatcher quantizes the tokens."""
        return FusedMoEQuantConfig.make()

    @property
    def topk_indices_dtype(self) -> torch.dtype:
        return super().topk_indices_dtype or torch.int32

    def process_weights_after_loading(self, layer: Any) -> None:
        try:
            projections = take_over(layer, self.gg_scheme.config)
        except ArgumentError as refusal:
            _leave(refusal)
            self.__class__ = self.gg_own
            return self.process_weights_after_loading(layer)
        narrow = self.gg_scheme.fp8_tokens and has_fp8_units(next(layer.parameters()).device)
        self.moe_quant_config = self.get_fused_moe_quant_config(layer)
        dispatcher = all2all_utils.maybe_make_prepare_finalize(
            self.moe,
            self.moe_quant_config,
            layer._expert_routing_tables(),
            allow_new_interface=True,
        )
        kind, options = Experts, {"quant_config": self.moe_quant_config}
        if dispatcher.activation_format == BatchedExperts.activation_format():
            kind, options["num_dispatchers"] = BatchedExperts, dispatcher.num_dispatchers()
            options["max_num_tokens"] = dispatcher.max_num_tokens_per_rank()
        experts = kind(layer, projections, "fp8_1x128" if narrow else None, **options)
        self.moe_kernel = mk.FusedMoEKernel(dispatcher, experts)
        experts.warm_up(self.topk_indices_dtype)
        logger.info_once(
            "gg runs the experts, in %s", projections[0].format or str(self.moe.in_dtype)
        )
        return None

    def apply(
        self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **shared: Any
    ) -> Any:
        kernel, on_input = self.moe_kernel, layer.apply_router_weight_on_input
        experts = kernel.fused_experts
        # With nothing to dispatch, the modular kernel would only add a copy of the result.
        if type(kernel.prepare_finalize) is MoEPrepareAndFinalizeNoDPEPModular and not on_input:
            return experts.run(x, topk_weights, topk_ids, layer.expert_map)
        w1, w2 = (getattr(layer, one.names[0]) for one in experts.projections)
        routing = layer.activation, layer.global_num_experts, layer.expert_map, on_input
        return kernel.apply(x, w1, w2, topk_weights, topk_ids, *routing, **shared)
