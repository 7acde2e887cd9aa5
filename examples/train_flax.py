#!/usr/bin/env python3
"""Train a small expert model with Flax. Each of two host devices holds half of the experts.

The model learns to continue sequences that count in steps of 3.
"""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array, P, lax

import gg.jax

WORDS, HIDDEN, INNER, EXPERTS, TOP = 64, 32, 32, 8, 2


@functools.partial(jax.shard_map, in_specs=P("devices"), out_specs=P("devices"))
def run_experts(x: Array, ids: Array, weights: Array, w_up: Array, w_down: Array) -> Array:
    """Each device runs its experts on all tokens. An id outside of them adds nothing."""
    x, ids, weights = lax.all_gather((x, ids, weights), "devices", tiled=True)
    own = ids - lax.axis_index("devices") * len(w_up)
    share: Array = lax.psum_scatter(
        gg.jax.moe(x, own, weights, w_up, w_down), "devices", tiled=True
    )
    return share


class Model(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        def stack(rows: int, columns: int) -> nnx.Param[Array]:
            values = jax.random.normal(rngs.params(), (EXPERTS, rows, columns)) / rows**0.5
            return nnx.Param(jax.device_put(values, P("devices")))

        self.embed = nnx.Embed(WORDS, HIDDEN, rngs=rngs)
        self.router = nnx.Linear(HIDDEN, EXPERTS, rngs=rngs)
        self.w_up, self.w_down = stack(HIDDEN, 2 * INNER), stack(INNER, HIDDEN)

    def __call__(self, words: Array) -> Array:
        x = self.embed(words)
        weights, ids = lax.top_k(jax.nn.softmax(self.router(x)), TOP)
        return self.embed.attend(run_experts(x, ids, weights, self.w_up[...], self.w_down[...]))


@nnx.jit
def step(model: Model, optimizer: nnx.Optimizer[Model], words: Array) -> Any:
    def loss_of(model: Model) -> Any:
        following = (words + 3) % WORDS
        return optax.softmax_cross_entropy_with_integer_labels(model(words), following).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


def train(devices: Sequence[Any], steps: int) -> list[float]:
    """The loss at each step."""
    with jax.set_mesh(jax.sharding.Mesh(devices, ("devices",))):
        model = Model(nnx.Rngs(0))
        optimizer = nnx.Optimizer(model, optax.adam(0.02), wrt=nnx.Param)
        words = jax.device_put(3 * jnp.arange(128).reshape(8, 16) % WORDS, P("devices"))
        return [float(step(model, optimizer, words)) for _ in range(steps)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    steps = parser.parse_args().steps
    jax.config.update("jax_num_cpu_devices", 2)
    for number, loss in list(enumerate(train(jax.devices("cpu"), steps)))[::10]:
        print(f"step {number:3}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
