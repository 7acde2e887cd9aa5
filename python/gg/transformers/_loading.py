"""`from_pretrained` and `save_pretrained` on quantized checkpoints.

transformers chooses a quantizer by the checkpoint alone, and its converters cannot change a
tensor's packing. So gg wraps two of its functions: one chooses the quantizer, and the other is
shown the checkpoint as if it held gg's parameters. Devices and offloading stay transformers' work.
"""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import modeling_utils
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.quantizers.base import HfQuantizer

from gg._errors import ArgumentError
from gg.torch._checks import FLOAT_TYPES
from gg.torch._encodings import asks_for_fp8_tokens, check_config, refuse
from gg.torch._formats import from_bytes
from gg.transformers._checkpoint import Origin, find_origins
from gg.transformers._packed import as_integers, pack, packings_of

_METHODS = "awq", "compressed-tensors", "fp8", "gptq", "modelopt", "mxfp4"


def install() -> None:
    module: Any = modeling_utils
    for name, own in (
        ("get_hf_quantizer", _choose),
        ("convert_and_load_state_dict_in_model", _load),
    ):
        setattr(module, name, functools.partial(own, getattr(module, name)))


def takes_fp8_tokens(module: nn.Module) -> bool:
    kinds = [packing.kind for packing in packings_of(module).values()]
    return len(kinds) == 2 and all(kind.startswith(("fp8", "mx")) for kind in kinds)


def _find_quantization(config: Any) -> dict[str, Any] | None:
    for holder in (config, config.get_text_config(decoder=True)):
        if (found := getattr(holder, "quantization_config", None)) is not None:
            described: dict[str, Any] = found if isinstance(found, dict) else found.to_dict()
            return (
                {"quant_method": "modelopt"} | described if "quant_algo" in described else described
            )
    beside = Path(config.name_or_path or "", "hf_quant_config.json")
    if config.name_or_path and beside.is_file():  # Older versions of ModelOpt write only this.
        config.quantization_config = json.loads(beside.read_bytes())["quantization"]
        return _find_quantization(config)
    return None


def _choose(
    stock: Any, config: Any, asked: Any, device_map: Any, *others: Any, **named: Any
) -> Any:
    """Whoever gives a `quantization_config` gets transformers' own quantizer."""
    described = None
    if config._experts_implementation == "gg" and asked is None:
        described = _find_quantization(config)
    if (
        not described
        or described.get("quant_method") not in _METHODS
        or described.get("dequantize")
    ):
        return stock(config, asked, device_map, *others, **named)
    check_config(described)
    if getattr(config, "distributed_config", None) is not None:
        raise ArgumentError("gg cannot load packed weights with a distributed_config or a tp_plan")
    return _Quantizer(described), config, device_map


def _load(stock: Any, model: Any, state_dict: Any, load_config: Any, **named: Any) -> Any:
    quantizer = load_config.hf_quantizer
    if isinstance(quantizer, _Quantizer) and quantizer.names:
        names = [name for own in quantizer.names.values() for name in own]
        state_dict = quantizer.translate(state_dict, load_config.weight_mapping or [])
        for name in names:
            (named.get("disk_offload_index") or {}).pop(name, None)
        # With a quantizer, some versions leave each tensor that they rename in its stored type.
        plan = load_config.dtype_plan
        plan = plan and {name: model.get_parameter(name).dtype for name in names} | plan
        load_config = dataclasses.replace(load_config, hf_quantizer=None, dtype_plan=plan)
    return stock(model, state_dict, load_config, **named)


class _Part:
    """Looks like a slice of a safetensors file, which is read when it is indexed."""

    def __init__(self, read: Callable[[], Tensor]) -> None:
        self._read = read

    def __getitem__(self, index: Any) -> Tensor:
        return as_integers(self._read())[index]


class _Quantizer(HfQuantizer):
    """It lasts as long as its model, but holds the checkpoint's layout only while that loads."""

    def __init__(self, described: dict[str, Any]) -> None:
        # Under the method's own name, peft would look for that method's layers.
        super().__init__(SimpleNamespace(quant_method="gg"))  # type: ignore[arg-type]
        self.described = described
        self.origins: dict[str, Origin] = {}
        self.names: dict[str, list[str]] = {}

    def _process_model_before_weight_loading(self, model: Any, **named: Any) -> None:
        files = named.get("checkpoint_files") or ()
        if not files or not all(str(file).endswith(".safetensors") for file in files):
            raise ArgumentError("gg loads packed weights only from safetensors files")
        stored: dict[str, Tensor] = {}
        for file in files:
            stored |= {key: mapped.to("meta") for key, mapped in load_file(file).items()}
        transforms, own = get_model_conversion_mapping(model), model.state_dict()
        renamings = [one for one in transforms if isinstance(one, WeightRenaming)]
        converters = [one for one in transforms if isinstance(one, WeightConverter)]

        def rename(key: str) -> str:
            return key if key in own else rename_source_key(key, renamings, [])[0]

        def locate(key: str) -> str | None:
            found = rename_source_key(key, [], [], model.base_model_prefix, own)[0]
            return found if found in own else None

        self.origins = find_origins(model, stored, self.described, rename, locate)
        claimed = {key for one in self.origins.values() for m in one for key in m.keys.values()}
        for key in stored.keys() - claimed:
            if stored[key].dtype in FLOAT_TYPES:
                continue
            plain = re.sub(r"(qweight|weight_packed)$", "weight", key)
            target = rename_source_key(plain, renamings, converters, model.base_model_prefix, own)[
                0
            ]
            if target in own and own[target].is_floating_point() and stored[key].dim() > 1:
                refuse(
                    target, "it is quantized in a way of this model's own, or must be rearranged"
                )
        for target, origin in self.origins.items():
            path, _, name = target.rpartition(".")
            if name == "weight" and rename_source_key(target, [], converters)[1]:
                refuse(target, "transformers would have to rearrange it")
            module = model.get_submodule(path)
            parts = [origin.read(index, stored) for index in range(len(origin.encoding.readers()))]
            names = pack(module, name, origin.encoding.format + ".mT", parts, origin)
            self.names[target] = [f"{path}.{own}" for own in names]
            if takes_fp8_tokens(module) and asks_for_fp8_tokens(self.described):
                module.gg_token_format = "auto"

    def update_weight_conversions(self, weight_conversions: list[Any], *_: Any) -> list[Any]:
        """Without those that would take gg's parameters for the plain ones of the same name."""
        return [
            one
            for one in weight_conversions
            if not isinstance(one, WeightConverter)
            or not any(one.rename_source_key(target)[1] for target in self.names)
        ]

    def translate(self, stored: Mapping[str, Any], transforms: list[Any]) -> dict[str, Any]:
        renamings, shown = (
            [one for one in transforms if isinstance(one, WeightRenaming)],
            dict(stored),
        )
        for target, origin in self.origins.items():
            origin.keep_rest(stored)
            for matrix in origin:
                for key in matrix.keys.values():
                    del shown[key]
                rename_source_key(key, renamings, [])  # Saving reverses only those that were used.
            for index, name in enumerate(self.names[target]):
                shown[name] = _Part(functools.partial(origin.read, index, stored))
        self.origins, self.names = {}, {}
        return shown

    def postprocess_model(self, model: Any, **_: Any) -> Any:
        """The configuration stays the checkpoint's own."""
        for module in model.modules():
            if isinstance(module, modeling_utils.PreTrainedModel):
                module.config._is_quantized = True
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[Any, dict[str, str]]:
        """In the checkpoint's own format, so that others can read it too."""
        if getattr(model, "_hf_peft_config_loaded", False):
            return None, {}
        state = model.state_dict()
        for path, module in model.named_modules():
            for packing in packings_of(module).values():
                for own, _ in packing.parts:
                    del state[f"{path}.{own}"]
                with _brought_back(module):
                    parts = [from_bytes(getattr(module, own).cpu(), t) for own, t in packing.parts]
                state.update(packing.origin.write(parts))
        return state, {}

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return True

    @property
    def is_compileable(self) -> bool:
        return True


def _brought_back(module: nn.Module) -> Any:
    """A context in which the parameters that accelerate has offloaded are there."""
    if not hasattr(module, "_hf_hook"):
        return contextlib.nullcontext()
    from accelerate.utils import align_module_device

    return align_module_device(module, torch.device("cpu"))
