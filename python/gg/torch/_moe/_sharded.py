"""The block on DTensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from gg.torch._moe._block import Given
from gg.torch._sharding import is_sharded, on_shards


def run_on_shards(run: Callable[[Given], Tensor], given: Given) -> Tensor:
    """It may cut the tokens, the experts, or the inner columns. `run` takes plain tensors."""
    from torch.distributed.tensor import DTensor, Replicate, Shard

    w_down: Any = given.w_down
    routed, masked = given.ids is not None, given.x.dim() == 3
    cuts = getattr(w_down, "placements", [None])
    if not routed and not is_sharded((given.x,)) and all(cut == Shard(0) for cut in cuts):
        # Expert parallelism: these are the rows of this rank's own experts.
        return run(tree_map_only(DTensor, DTensor.to_local, given))

    ups, adapters = given.ups, (*(given.lora_up or (None,) * 2), *(given.lora_down or (None,) * 2))
    numbers = None
    if routed and is_sharded((w_down,)):
        own = torch.arange(w_down.shape[0], device=w_down.device)
        numbers = DTensor.from_local(
            own, w_down.device_mesh, [Replicate()] * len(w_down.placements)
        )

    def run_shard(x: Tensor, ids: Any, weights: Any, offs: Any, numbers: Any, *rest: Any) -> Tensor:
        if numbers is not None:  # The ids of other ranks' experts then add nothing.
            ids = ids - numbers[:1]
        w_down, bias_up, bias_down, up_a, up_b, down_a, down_b, *w_up = rest
        lora = given.lora_up and (up_a, up_b), given.lora_down and (down_a, down_b)
        matrices = tuple(w_up) if len(w_up) == 2 else w_up[0], w_down
        return run(
            Given(x, ids, weights, *matrices, bias_up, bias_down, *lora, given.token_format, offs)
        )

    rows = "eth" if masked else "th"
    choices = given.ids, given.weights, given.offs, numbers
    others = w_down, given.bias_up, given.bias_down, *adapters
    # Where one tensor has the gate's columns too, its halves would not be cut alike.
    whole = ups[0].shape[2] != w_down.shape[1] or given.token_format
    whole = whole or any(tensor is not None for tensor in (*others[1:3], *adapters[:2]))
    return on_shards(
        run_shard,
        (given.x, *choices, *others, *ups),
        (
            *(rows, "tj", "tj" if routed else rows[:-1], "e", "e"),
            *("eih", "eu", "eh", "ehr", "eru", "eis", "esh", *["ehi"] * len(ups)),
        ),
        rows,
        "hjrsu" + ("" if routed else "t" if masked else "et") + ("i" if whole else ""),
    )
