"""Small checkpoints in the layouts of quantization libraries, written without gg.

An encoder takes a layer's outputs and inputs, and gives random tensors and their values.
"""

import functools
import json
import re

import torch
import transformers
from safetensors.torch import load_file, save_file

E4M3, BF16 = torch.float8_e4m3fn, torch.bfloat16
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
SIZES = {
    "vocab_size": 64, "hidden_size": 256, "intermediate_size": 128, "num_hidden_layers": 1,
    "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 64, "num_experts_per_tok": 2,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
}  # fmt: skip
FAMILIES = {
    "qwen3_moe": {"num_experts": 4, "moe_intermediate_size": 128},
    "mixtral": {"num_local_experts": 4},
    "gpt_oss": {"num_local_experts": 4},
    "llama4_text": {"num_local_experts": 4, "intermediate_size_mlp": 128},
    "deepseek_v4": {
        "n_routed_experts": 4, "moe_intermediate_size": 128, "num_key_value_heads": 1,
        "q_lora_rank": 128, "o_lora_rank": 64, "o_groups": 2, "mlp_layer_types": ["moe"],
    },
}  # fmt: skip


def spread(grid, n, k, block):
    return grid.float().repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:n, :k]


def fp8(n, k, name="weight_scale_inv", block=(128, 128), dtype=torch.float32):
    block = [side or size for side, size in zip(block, (n, k), strict=True)]
    data = (100 * torch.randn(n, k)).clamp(-448, 448).to(E4M3)
    scale = (2 ** -(9.5 + 2 * torch.rand(-(-n // block[0]), -(-k // block[1])))).to(dtype)
    stored = scale.reshape(()) if block == [n, k] else scale
    return {"weight": data, name: stored}, data.float() * spread(scale, n, k, block)


def fp4(n, k):
    codes = torch.randint(16, (n, k))
    return (codes[:, ::2] | codes[:, 1::2] << 4).byte(), E2M1[codes]


def mxfp4(n, k):
    (data, values), scale = fp4(n, k), torch.randint(120, 123, (n, k // 32)).byte()
    values = values * spread(2.0 ** (scale.float() - 127), n, k, (1, 32))
    return {"weight_packed": data, "weight_scale": scale}, values


def deepseek(n, k, expert):
    if not expert:
        return fp8(n, k, "scale", dtype=torch.float8_e8m0fnu)
    stored, values = mxfp4(n, k)
    scale = stored["weight_scale"].view(torch.float8_e8m0fnu)
    return {"weight": stored["weight_packed"].view(torch.int8), "scale": scale}, values


def nvfp4(n, k, divides):
    (data, values), scale = fp4(n, k), (100 + 300 * torch.rand(n, k // 16)).to(E4M3)
    divisor = 20000 / (1 + 3 * torch.rand(1))
    stored = {"weight_packed": data, "weight_global_scale": divisor}
    if not divides:
        stored = {"weight": data, "weight_scale_2": 1 / divisor[0], "input_scale": torch.rand(())}
    return stored | {"weight_scale": scale}, values * spread(scale, n, k, (1, 16)) / divisor


def words(codes, order=range(8)):
    return (codes.unflatten(1, (-1, 8))[..., list(order)] << 4 * torch.arange(8)).sum(-1).int()


def int4(n, k, library, group, symmetric=False):
    group = min(group, k)
    codes, scale = torch.randint(16, (n, k)), ((1 + torch.rand(n, k // group)) / 150).half()
    zero = torch.full(scale.shape, 8) if symmetric else torch.randint(16, scale.shape)
    values = (codes - spread(zero, n, k, (1, group))) * spread(scale, n, k, (1, group))
    if library == "compressed":
        stored = {"weight_packed": words(codes), "weight_scale": scale}
        stored |= {"weight_shape": torch.tensor([n, k])}
        return stored | ({} if symmetric else {"weight_zero_point": words(zero.T).T}), values
    if library == "awq":
        order = 0, 2, 4, 6, 1, 3, 5, 7
        return {
            "qweight": words(codes.T, order),
            "qzeros": words(zero.T, order),
            "scales": scale.T,
        }, values
    stored = {"qweight": words(codes).T, "qzeros": words(zero.T - int(library == "gptq"))}
    return stored | {"scales": scale.T, "g_idx": (torch.arange(k) // group).int()}, values


def encoder(function, **options):
    return lambda n, k, _: functools.partial(function, **options)(n, k)


FP8, COMPRESSED = {"quant_method": "fp8"}, {"quant_method": "compressed-tensors"}
GPTQ = {"quant_method": "gptq", "bits": 4, "sym": False}
ENCODINGS = {
    "fp8": (encoder(fp8), FP8 | {"activation_scheme": "dynamic"}),
    "fp8-rows": (encoder(fp8, name="weight_scale", block=(1, 0), dtype=BF16), COMPRESSED),
    "fp8-tensor": (encoder(fp8, name="weight_scale", block=(0, 0)), {"quant_algo": "FP8"}),
    "deepseek-v4": (deepseek, FP8 | {"scale_fmt": "ue8m0", "expert_dtype": "fp4"}),
    "gpt-oss": (None, {"quant_method": "mxfp4"}),
    "compressed-mxfp4": (encoder(mxfp4), COMPRESSED),
    "compressed-nvfp4": (encoder(nvfp4, divides=True), COMPRESSED),
    "modelopt": (encoder(nvfp4, divides=False), {"quant_method": "modelopt"}),
    "compressed-int4": (encoder(int4, library="compressed", group=32), COMPRESSED),
    "gptq": (encoder(int4, library="gptq", group=128), GPTQ),
    "gptq-symmetric": (
        encoder(int4, library="gptq", group=256, symmetric=True),
        GPTQ | {"sym": True},
    ),
    "gptq-v2": (encoder(int4, library="v2", group=64), GPTQ | {"checkpoint_format": "gptq_v2"}),
    "awq": (encoder(int4, library="awq", group=128), {"quant_method": "awq", "bits": 4}),
}


def encode_stack(name, tensor, encode):
    """Of a parameter `[experts, in, out]`."""
    made = [(encode or encoder(mxfp4))(*tensor.mT.shape[1:], True) for _ in tensor]
    values = torch.stack([values.T for _, values in made])
    if not encode:
        data, scales = (torch.stack([one[part] for one, _ in made]) for part in made[0][0])
        return {name + "_blocks": data.unflatten(2, (-1, 16)), name + "_scales": scales}, values
    stem, _, own = name.rpartition(".")
    roles, stored = ["gate_proj", "up_proj"] if own == "gate_up_proj" else [own], {}
    for expert in range(len(tensor)):
        for role, half in zip(roles, values[expert].chunk(len(roles), 1), strict=True):
            parts, found = encode(*half.T.shape, True)
            half.copy_(found.T)
            stored |= {f"{stem}.{expert}.{role}.{part}": t for part, t in parts.items()}
    return stored, values


def write(folder, encoding, family="qwen3_moe", change=None, **sizes):
    """The checkpoint in `packed`, and its values in `plain`. `change` may edit the former."""
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES[family] | sizes)
    transformers.AutoModelForCausalLM.from_config(config, dtype=BF16).save_pretrained(
        folder / "plain"
    )
    plain, packed = load_file(folder / "plain/model.safetensors"), {}
    encode, described = ENCODINGS[encoding][0], dict(ENCODINGS[encoding][1])
    for name, tensor in plain.items():
        expert = bool(re.search(r"experts\.\d+\.", name))
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            stored, values = encode_stack(name, tensor, encode)
        elif encode and tensor.dim() == 2 and (expert or re.search(r"attn\.\w+\.weight", name)):
            parts, values = encode(*tensor.shape, expert)
            stored = {name.removesuffix("weight") + part: t for part, t in parts.items()}
        else:
            values = 0.1 * torch.randn_like(tensor) if name.endswith("proj_bias") else tensor
            stored = {name: values}
        packed |= stored
        plain[name] = values
    if change:
        change(packed, described)
    (folder / "packed").mkdir()
    for kind, tensors in (("plain", plain), ("packed", packed)):
        apart = {
            name: t.clone(memory_format=torch.contiguous_format) for name, t in tensors.items()
        }
        save_file(apart, folder / "new", {"format": "pt"})
        (folder / "new").replace(folder / kind / "model.safetensors")
    stock = json.loads((folder / "plain/config.json").read_text())
    (folder / "packed/config.json").write_text(
        json.dumps(stock | {"quantization_config": described})
    )
