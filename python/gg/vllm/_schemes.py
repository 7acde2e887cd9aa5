"""What a layer's configuration says of its weights, or why gg does not serve it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from vllm.platforms import current_platform

from gg._errors import ArgumentError
from gg.vllm._activations import options_for


class Scheme(NamedTuple):
    config: dict[str, Any]
    """What the encodings read of a checkpoint's configuration."""
    fp8_tokens: bool = False
    mxfp4: bool = False


def _refuse_if(found: Any, reason: str) -> None:
    if found:
        raise ArgumentError(reason)


def _fp8(method: Any) -> Scheme:
    by_rows = hasattr(method, "weight_quant") and method.weight_quant.strategy == "channel"
    _refuse_if(
        not by_rows and list(method.weight_block_size or ()) != [128, 128],
        "their FP8 scales are neither for rows nor for blocks of 128 x 128",
    )
    return Scheme({}, fp8_tokens=not getattr(method, "static_input_scales", False))


def _integers(bits: int, reordered: Any, **config: Any) -> Scheme:
    _refuse_if(bits != 4, f"their weights have {bits} bits")
    _refuse_if(reordered, "their groups are reordered")
    return Scheme(config)


def _compressed(method: Any) -> Scheme:
    return _integers(method.num_bits, method.weight_quant.actorder in ("group", "dynamic"))


def _gptq(method: Any) -> Scheme:
    own = method.quant_config
    _refuse_if(not own.is_sym, "this loader of vLLM's does not keep GPTQ's zero points")
    return _integers(own.weight_bits, own.desc_act, quant_method="gptq", sym=True)


_PLAIN, _MXFP4 = Scheme({}), Scheme({}, mxfp4=True)
# By the exact class: a subclass may store its weights otherwise.
_METHODS: dict[str, Callable[[Any], Scheme]] = {
    "UnquantizedFusedMoEMethod": lambda _: _PLAIN,
    "Fp8MoEMethod": _fp8,
    "CompressedTensorsW8A8Fp8MoEMethod": _fp8,
    "GptOssMxfp4MoEMethod": lambda _: _MXFP4,
    "Mxfp4MoEMethod": lambda _: _MXFP4,
    "PackedMxfp4MoEMethod": lambda _: _MXFP4,
    "CompressedTensorsW4A4Mxfp4MoEMethod": lambda _: _PLAIN,
    "ModelOptNvFp4FusedMoE": lambda _: _PLAIN,
    "CompressedTensorsW4A4Nvfp4MoEMethod": lambda _: _PLAIN,
    "CompressedTensorsWNA16MarlinMoEMethod": _compressed,
    "CompressedTensorsWNA16MoEMethod": _compressed,
    "AutoGPTQMoEMethod": _gptq,
    "AutoAWQMoEMethod": lambda own: _integers(
        own.quant_config.weight_bits, False, quant_method="awq"
    ),
    "MoeWNA16Method": lambda own: _integers(
        own.quant_config.weight_bits, False, sym=not own.quant_config.has_zp
    ),
}


def scheme_of(layer: Any, method: Any) -> Scheme:
    """It raises an error that gives the reason, unless gg serves the layer."""
    config, name = layer.moe_config, type(method).__name__
    served = current_platform.is_cuda_alike() or current_platform.is_cpu()
    _refuse_if(not served, f"the platform is {current_platform.device_name}")
    _refuse_if(config.moe_backend != "auto", f"the backend {config.moe_backend} was asked for")
    _refuse_if(config.is_lora_enabled, "LoRA is enabled")
    _refuse_if(config.rocm_aiter_fmoe_enabled, "AITER is enabled")
    _refuse_if(name not in _METHODS, f"their weights are those of {name}")
    options_for(layer)
    return _METHODS[name](method)
