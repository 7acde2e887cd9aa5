"""One rank's part of the test of FSDP2 on a packed model with adapters."""

import copy
import os
import sys
import tempfile
from pathlib import Path

import peft
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM

import checkpoints
import gg.transformers

torch.manual_seed(0)
gg.transformers.register()
with tempfile.TemporaryDirectory() as folder:
    checkpoints.write(Path(folder), "fp8")
    model = AutoModelForCausalLM.from_pretrained(
        Path(folder, "packed"), experts_implementation="gg", dtype=torch.float32
    )
dist.init_process_group(
    "gloo", sys.argv[1].partition("=")[2], rank=int(os.environ["RANK"]), world_size=2
)
targets = {"target_modules": ["q_proj"], "target_parameters": ["gate_up_proj", "down_proj"]}
whole = peft.get_peft_model(model, peft.LoraConfig(r=4, init_lora_weights=False, **targets))
spread = copy.deepcopy(whole)
mesh = init_device_mesh("cpu", (2,))
packed = {p for p in spread.parameters() if not p.is_floating_point()}
for module in (*spread.base_model.model.model.layers, spread):
    fully_shard(module, mesh=mesh, ignored_params=packed)

text = torch.arange(3, 27).view(2, 12)
for model, own in ((whole, text), (spread, text[dist.get_rank(), None])):
    model(input_ids=own, labels=own).loss.backward()
for got, want in zip(spread.parameters(), whole.parameters(), strict=True):
    if want.requires_grad:
        torch.testing.assert_close(got.grad.full_tensor(), want.grad, atol=1e-5, rtol=1e-3)
print("all agree")
dist.destroy_process_group()
