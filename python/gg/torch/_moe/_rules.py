"""PyTorch's elementwise operators as scalar expressions, by their names in `aten` and `prims`.

Any other operator is traced through PyTorch's decomposition into these. The common activations
have rules of their own, in which a function and its derivative share their work.
"""

import math
from collections.abc import Callable

from gg.torch._moe._scalar import FUNCTIONS, Scalar

_CUBIC = 0.044715
_TANH_SCALE = math.sqrt(8 / math.pi)


def _sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + (-x).apply("exp"))


def _gelu_factor(x: Scalar, approximate: str) -> Scalar:
    if approximate == "tanh":  # (1 + tanh(u)) / 2 = sigmoid(2 u)
        return _sigmoid(x * (_TANH_SCALE + _CUBIC * _TANH_SCALE * (x * x)))
    return 0.5 + 0.5 * (x * math.sqrt(0.5)).apply("erf")


def _gelu_backward(grad: Scalar, x: Scalar, approximate: str = "none") -> Scalar:
    factor = _gelu_factor(x, approximate)
    if approximate == "tanh":
        slope = _TANH_SCALE + 3 * _CUBIC * _TANH_SCALE * (x * x)
        return grad * (factor + x * factor * (1 - factor) * slope)
    return grad * (factor + x * (-0.5 * (x * x)).apply("exp") * (1 / math.sqrt(2 * math.pi)))


def _silu_backward(grad: Scalar, x: Scalar) -> Scalar:
    factor = _sigmoid(x)
    return grad * (factor + x * factor * (1 - factor))


def _shrink_backward(grad: Scalar, x: Scalar, threshold: Scalar) -> Scalar:
    return x.apply("absf").apply("ole", threshold).select(0, grad)


def _clamp(x: Scalar, low: Scalar | None = None, high: Scalar | None = None) -> Scalar:
    x = x if low is None else x.apply("maximumf", low)
    return x if high is None else x.apply("minimumf", high)


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    n = exponent.constant
    if n is None or abs(n) not in (0, 0.5, 1, 2, 3, 4):
        return x.apply("powf", exponent)
    if abs(n) == 0.5:
        return x.apply("sqrt" if n > 0 else "rsqrt")
    product = math.prod([x] * int(abs(n)), start=x.graph.of(1))
    return product if n >= 0 else 1 / product


def _named(name: str) -> Callable[..., Scalar]:
    return lambda x, *others: x.apply(name, *others)


_OTHER_NAMES = {
    "abs": "absf", "neg": "negf", "maximum": "maximumf", "minimum": "minimumf",
    "clamp_min": "maximumf", "clamp_max": "minimumf", "where": "select",
    "eq": "oeq", "ne": "une", "gt": "ogt", "ge": "oge", "lt": "olt", "le": "ole",
    "logical_and": "andi", "logical_or": "ori", "logical_xor": "xori",
    "bitwise_and": "andi", "bitwise_or": "ori", "bitwise_xor": "xori",
    "and": "andi", "or": "ori", "xor": "xori",
}  # fmt: skip

# These jump, so it matters that their operands are rounded as PyTorch's tensors are.
STEPWISE = (
    "ceil", "floor", "round", "trunc", "sign", "sgn", "eq", "ne", "gt", "ge", "lt", "le",
    "isinf", "isneginf", "isposinf",
)  # fmt: skip

RULES: dict[str, Callable[..., Scalar]] = {
    **{name: _named(name) for name in FUNCTIONS},
    **{name: _named(spelling) for name, spelling in _OTHER_NAMES.items()},
    **dict.fromkeys(("clone", "convert_element_type", "to_copy"), lambda x, *_, **__: x),
    **dict.fromkeys(("logical_not", "bitwise_not"), lambda x: x.apply("oeq", 0)),
    **dict.fromkeys(("sign", "sgn"), lambda x: x.apply("ogt", 0) - x.apply("olt", 0)),
    "add": lambda x, y, alpha=1: x + y * alpha,
    "sub": lambda x, y, alpha=1: x - y * alpha,
    "rsub": lambda x, y, alpha=1: y - x * alpha,
    "mul": lambda x, y: x * y,
    "div": lambda x, y, rounding_mode=None: x / y,
    "reciprocal": lambda x: 1 / x,
    "pow": _power,
    "round": lambda x: x.apply("roundeven"),
    "clamp": _clamp,
    "isnan": lambda x: x.apply("une", x),
    "isinf": lambda x: x.apply("absf").apply("oeq", math.inf),
    "isneginf": lambda x: x.apply("oeq", -math.inf),
    "isposinf": lambda x: x.apply("oeq", math.inf),
    "masked_fill": lambda x, mask, value: mask.select(value, x),
    "relu": lambda x: x.apply("maximumf", 0),
    "threshold_backward": lambda grad, x, threshold: x.apply("ole", threshold).select(0, grad),
    "sigmoid": _sigmoid,
    "sigmoid_backward": lambda grad, y: grad * y * (1 - y),
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "log_sigmoid_backward": lambda grad, x, _: grad * _sigmoid(-x),
    "hardshrink_backward": _shrink_backward,
    "softshrink_backward": _shrink_backward,
    "silu": lambda x: x * _sigmoid(x),
    "silu_backward": _silu_backward,
    "gelu": lambda x, approximate="none": x * _gelu_factor(x, approximate),
    "gelu_backward": _gelu_backward,
}
