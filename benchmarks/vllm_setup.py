"""vLLM's expert layer outside an engine, for its benchmark and its tests."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers import fused_moe
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.fused_moe.oracle import mxfp4
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.v1.worker.workspace import init_workspace_manager

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_numbers = itertools.count()


def compressed(format: str, tokens: Any = None, **weights: Any) -> dict[str, Any]:
    """A configuration of compressed-tensors."""
    group = {"targets": ["Linear"], "weights": weights, "input_activations": tokens}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": {"all": group}}


CONFIGS: dict[str, Any] = {
    "bf16": None,
    "fp8": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
    "mxfp4": {"quant_method": "gpt_oss_mxfp4"},
    "nvfp4": {"quant_method": "modelopt_fp4", "quant_algo": "NVFP4", "group_size": 16},
    "int4": compressed("pack-quantized", num_bits=4, type="int", strategy="group", group_size=32),
}


@contextlib.contextmanager
def one_rank(most_tokens: int) -> Iterator[Any]:
    """Gives the configuration that the layers share."""
    config = VllmConfig()
    config.scheduler_config.max_num_batched_tokens = most_tokens
    with set_current_vllm_config(config), tempfile.TemporaryDirectory() as folder:
        distributed.init_distributed_environment(1, 0, f"file://{folder}/rank", 0, "gloo")
        distributed.initialize_model_parallel(backend="gloo")
        init_workspace_manager(DEVICE)
        with set_forward_context(None, config):
            yield config
        distributed.destroy_model_parallel()
        distributed.destroy_distributed_environment()


def make_layer(quantization: Any, plugin: bool = True, **options: Any) -> Any:
    """`options` are those of `FusedMoE`. Its weights are not loaded yet."""
    if quantization:
        options["quant_config"] = get_quantization_config(quantization["quant_method"]).from_config(
            dict(quantization)
        )
    choose = RoutedExperts._get_quant_method
    choose = choose if plugin else choose.__wrapped__
    # The choice of a kernel for MXFP4 reads a model's configuration, and there is no model.
    unset = mock.patch.object(mxfp4, "_user_moe_activation_override", return_value=None)
    with DEVICE, unset, mock.patch.object(RoutedExperts, "_get_quant_method", choose):
        name = f"layers.{next(_numbers)}.experts"
        make = getattr(fused_moe, "FusedMoEFactory", None) or fused_moe.FusedMoE  # Since renamed.
        return make(params_dtype=torch.bfloat16, prefix=name, **options)


def finish_loading(layer: Any) -> Any:
    layer.routed_experts.quant_method.process_weights_after_loading(layer.routed_experts)
    return layer
