"""DTensors: each rank makes the same call on its shards.

A call names its tensors' dimensions with letters, as `einsum` does. Each dimension of the mesh cuts
one letter, or none. The result is cut there too, or is a partial sum if it lacks that letter.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from gg._errors import ArgumentError


def is_sharded(tensors: Sequence[Any]) -> bool:
    """Whether any is a DTensor, without importing that class."""
    return any(hasattr(tensor, "device_mesh") for tensor in tensors)


def on_shards(
    function: Callable[..., Tensor],
    tensors: Sequence[Any],
    dims: Sequence[str],
    result: str,
    fixed: str,
) -> Tensor:
    """The letters in `fixed` are never cut. Nor are those of an argument that is no DTensor."""
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    named = [(t, own) for t, own in zip(tensors, dims, strict=True) if t is not None]
    spread = [(t, own) for t, own in named if isinstance(t, DTensor)]
    for tensor, own in named:
        if not isinstance(tensor, DTensor):
            fixed += own
            if getattr(tensor, "requires_grad", False):
                raise ArgumentError("beside DTensors, each tensor that requires grad must be one")
    mesh = spread[0][0].device_mesh
    if any(tensor.device_mesh != mesh for tensor, _ in spread):
        raise ArgumentError("all DTensors of a call must have one device mesh")

    def choose(axis: int) -> str:
        """The letter along which the most elements are cut already."""
        best, most = "", 0
        for letter in "".join([own for _, own in spread]):
            cut = [t.numel() for t, own in spread if t.placements[axis] == place(own, letter, None)]
            if letter not in fixed and sum(cut) > most:
                best, most = letter, sum(cut)
        return best

    def place(own: str, letter: str, otherwise: Any) -> Any:
        return (
            Replicate() if not letter else Shard(own.index(letter)) if letter in own else otherwise
        )

    letters = [choose(axis) for axis in range(mesh.ndim)]

    def shard_of(tensor: Any, own: str) -> Any:
        if not isinstance(tensor, DTensor):
            return tensor
        moved = tensor.redistribute(mesh, [place(own, letter, Replicate()) for letter in letters])
        return moved.to_local(grad_placements=[place(own, one, Partial()) for one in letters])

    local = function(*map(shard_of, tensors, dims)).contiguous()
    sizes = {letter: t.shape[at] for t, own in named for at, letter in enumerate(own)}
    whole = local.new_empty([sizes[letter] for letter in result], device="meta")
    placements = [place(result, letter, Partial()) for letter in letters]
    return DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())
