"""Whether a model that asks for gg gets it, and the models that need help for that."""

import functools
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from gg._errors import ArgumentError
from gg.torch._moe._call import run_block
from gg.transformers._experts import Adapters, describe
from gg.transformers._packed import packings_of

_making_one = ContextVar("making_one", default=False)


def install() -> None:
    model: Any = PreTrainedModel
    for name in ("from_pretrained", "_from_config"):
        setattr(model, name, classmethod(_making(vars(model)[name].__func__)))
    model.set_experts_implementation = _switching(model.set_experts_implementation)


def runs_on_gg(module: Any) -> bool:
    """Whether these are experts that gg serves now."""
    config = getattr(module, "config", None)
    return (
        hasattr(module, "down_proj")
        and _is_experts(module)
        and getattr(config, "_experts_implementation", None) == "gg"
    )


def _is_experts(module: nn.Module) -> bool:
    return hasattr(module, "is_transposed") or type(module).__name__ == "Llama4TextExperts"


def _making(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def make(*arguments: Any, **named: Any) -> Any:
        nested = _making_one.get()  # The parts of a model need not all have experts.
        token = _making_one.set(True)
        try:
            made = stock(*arguments, **named)
        finally:
            _making_one.reset(token)
        model = made[0] if isinstance(made, tuple) else made
        if not nested and model.config.get_text_config()._experts_implementation == "gg":
            _adopt(model)
        return made

    return make


def _switching(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def switch(self: Any, experts_implementation: Any) -> None:
        asked = experts_implementation
        names = set(asked.values()) if isinstance(asked, dict) else {asked}
        if "gg" not in names and any("down_proj" in packings_of(m) for m in self.modules()):
            raise ArgumentError(
                "only gg runs these packed experts; load the model anew for another implementation"
            )
        stock(self, asked)
        if isinstance(asked, str):
            for config, _ in _find_llama4(self):  # transformers lets no such model switch.
                config._experts_implementation = asked
        if "gg" in names:
            _adopt(self)

    return switch


def _adopt(model: Any) -> None:
    for config, block in _find_llama4(model):
        block.experts.config = config
        _patch_llama4()
    if not any(map(runs_on_gg, model.modules())):
        warnings.warn(
            f"gg will not run in this {type(model).__name__}: it has no experts that take an "
            "experts_implementation",
            RuntimeWarning,
            stacklevel=3,
        )


def _find_llama4(model: Any) -> list[tuple[Any, Any]]:
    """Each block of experts, with its configuration."""
    blocks = [module for module in model.modules() if type(module).__name__ == "Llama4TextMoe"]
    return [(model.config.get_text_config(), block) for block in blocks]


@functools.cache
def _patch_llama4() -> None:
    """Its block gives every token to every expert. Its router's weights multiply the inputs."""
    from transformers.models.llama4 import modeling_llama4 as llama4

    kinds: Any = llama4.Llama4TextMoe, llama4.Llama4TextExperts
    stock_block, stock_experts = (kind.forward for kind in kinds)

    def block(self: Any, hidden_states: Tensor) -> Any:
        inner = self.experts
        if not runs_on_gg(inner.get_base_layer() if hasattr(inner, "base_layer") else inner):
            return stock_block(self, hidden_states)
        x = hidden_states.reshape(-1, self.hidden_dim)
        scores, logits = self.router(x)
        weights, ids = scores.topk(self.top_k)
        routed = inner(x[:, None] * weights[..., None], ids[..., None])
        return self.shared_expert(x) + routed.sum(1), logits

    def experts(self: Any, x: Tensor, ids: Any = None, gg_adapters: Adapters | None = None) -> Any:
        if ids is None:
            return stock_experts(self, x)
        routed = x, ids, torch.ones_like(ids, dtype=x.dtype)
        given = describe(self, "gate_up_proj", routed, (None, None), gg_adapters)
        return run_block(given, lambda gate, up: self.act_fn(gate) * up, False).to(x.dtype)

    kinds[0].forward, kinds[1].forward = block, experts
