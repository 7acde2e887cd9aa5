"""What the examples with several ranks start with."""

import argparse
import os

import torch
import torch.distributed as dist


def join(description: str) -> torch.device:
    """Joins the other ranks: with NCCL if each has a GPU, and else with gloo on the CPU."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--init-method", default="env://", help="as for init_process_group")
    init_method = parser.parse_args().init_method
    if "WORLD_SIZE" not in os.environ:
        parser.error("start it with torchrun --standalone --nproc-per-node 2")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    backend, device = "gloo", torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", ranks)):
        backend, device = "nccl", torch.device("cuda", int(os.environ.get("LOCAL_RANK", rank)))
        torch.cuda.set_device(device)
    dist.init_process_group(backend, init_method, rank=rank, world_size=ranks)
    return device
