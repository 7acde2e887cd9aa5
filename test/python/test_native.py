"""The FP8 and FP4 matrix instructions of the targets without wgmma: used, and exact.

They run emulated, but for sm_89's where there is an NVIDIA card that takes its PTX.
"""

import pytest
import torch

from gg.torch import Quantized, grouped_mm
from support import DEVICE, F32, reference

OCP, FNUZ = torch.float8_e4m3fn, torch.float8_e4m3fnuz
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
BLOCKS = {"fp8_1x128": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}
# No other test has these sizes, so each kernel is compiled here. K ends within a step.
N, K = 264, 416

MMA, MFMA = "nvvm.mma.m16n8k32.row.col.f32.e4m3", "amdgcn.mfma.scale.f32.16x16x128.f8f6f4"
CASES = [
    ("sm_89", "fp8_1x128", OCP, MMA),
    ("sm_100a", "fp8_row", OCP, "tcgen05_mma_kind<f8f6f4>"),
    ("sm_100a", "fp8_1x128", OCP, "tcgen05_mma_kind<f8f6f4>"),
    ("sm_100a", "mxfp8", OCP, "block_scale_kind<mxf8f6f4>"),
    ("sm_100a", "mxfp4", None, "block_scale_kind<mxf4>"),
    ("sm_100a", "nvfp4", None, "block_scale_kind<mxf4nvf4>"),
    ("sm_120a", "fp8_1x128", OCP, MMA),
    ("sm_120a", "mxfp8", OCP, "mxf8f6f4.scale.1x.f32.e4m3.e4m3.f32.ue8m0"),
    ("sm_120a", "mxfp4", None, "mxf4nvf4.scale.2x.f32.e2m1.e2m1.f32.ue8m0"),
    ("sm_120a", "nvfp4", None, "mxf4nvf4.scale.4x.f32.e2m1.e2m1.f32.ue4m3"),
    ("gfx942", "fp8_row", FNUZ, "amdgcn.mfma.f32.16x16x32.fp8.fp8"),
    ("gfx942", "fp8_1x128", OCP, "amdgcn.mfma.f32.16x16x32.fp8.fp8"),
    ("gfx950", "fp8_1x128", OCP, MFMA),
    ("gfx950", "mxfp8", OCP, MFMA),
    ("gfx950", "mxfp4", None, MFMA),
    ("gfx1201", "fp8_1x128", OCP, "amdgcn.wmma.f32.16x16x16.fp8.fp8"),
    # FNUZ's range does not fit OCP's, so it is unpacked.
    ("gfx950", "fp8_row", FNUZ, "rocdl.mfma.f32.16x16x32.bf16"),
]
cases = pytest.mark.parametrize(
    "target, format, dtype, instruction",
    CASES,
    ids=[f"{case[0]}-{case[1]}{'-fnuz' if case[2] is FNUZ else ''}" for case in CASES],
)


@pytest.mark.parametrize("side", [0, 1])
def test_gfx90a_keeps_subnormal_halves(side, monkeypatch):
    monkeypatch.setenv("GG_EMULATE", "gfx90a")
    pair = [torch.randint(-3, 4, shape).half() for shape in ((40, 48), (2, 48, 24))]
    pair[side] *= 2.0**-24
    offs = torch.tensor([17, 40], dtype=torch.int32)
    got = grouped_mm(*pair, offs=offs, out_dtype=F32)
    assert torch.equal(got.double(), reference(*pair, [17, 23])) and got.any()


class Operands:
    """Makes pairs of a `Quantized` and its values, with no help from gg."""

    def __init__(self, format, dtype, device):
        self.format, self.dtype, self.device = format, dtype, device

    def pair(self, codes, scale):
        if self.dtype is None:
            data = codes
            values = E2M1[torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()]
        else:
            data = codes.view(self.dtype)
            values = data.float()
        factors = (scale.view(torch.float8_e8m0fnu) if "mx" in self.format else scale).double()
        k = values.shape[-1]
        values = values * factors.repeat_interleave(BLOCKS.get(self.format, k), -1)[..., :k]
        scale = scale.squeeze(-1) if self.format == "fp8_row" else scale
        return Quantized(data.to(self.device), scale.to(self.device), self.format), values

    def scales(self, *shape):
        *rows, k = shape
        exponents = torch.randint(-1, 2, (*rows, -(-k // BLOCKS.get(self.format, k))))
        if "mx" in self.format:
            return (exponents + 127).byte()
        scale = 2.0**exponents * (torch.randint_like(exponents, 2) * 2 - 1)
        return scale.to(OCP) if self.format == "nvfp4" else scale

    def small(self, *shape):
        """Values whose sums are exact."""
        if self.dtype is None:
            codes = torch.randint(256, (*shape[:-1], shape[-1] // 2), dtype=torch.uint8)
        else:
            codes = torch.randint(-4, 5, shape).to(self.dtype).view(torch.uint8)
        return self.pair(codes, self.scales(*shape))

    def every_byte(self, *shape):
        """Row `i` is zero but for the byte `i`, so no sum rounds and a NaN spoils one row."""
        codes = torch.zeros(*shape[:-1], K if self.dtype else K // 2, dtype=torch.uint8)
        rows = torch.arange(shape[-2])
        codes[..., rows, rows * 5 % codes.shape[-1]] = rows.byte()
        scale = self.scales(*shape)
        if self.format == "nvfp4":  # Every scale too, against other bytes.
            scale = (rows * 7).byte()[:, None].expand(scale.shape).contiguous().view(OCP)
        elif "mx" in self.format:
            scale[..., 3, 1], scale[..., 9, :], scale[..., 10, :] = 255, 200, 50
        return self.pair(codes, scale)


@pytest.fixture
def operands(target, format, dtype, instruction, monkeypatch, tmp_path):
    """Checks afterwards that the test's one kernel holds the instruction."""
    real = target == "sm_89" and DEVICE != "cpu" and not torch.version.hip
    real = real and torch.cuda.get_device_capability() >= (8, 9)
    monkeypatch.setenv("GG_TARGET" if real else "GG_EMULATE", target)
    monkeypatch.setenv("GG_DUMP_DIR", str(tmp_path))
    yield Operands(format, dtype, DEVICE if real else "cpu")
    (folder,) = tmp_path.glob(f"{target}-*")
    (lowered,) = folder.glob("*-gg-convert-tile-to-rocdl.mlir")
    assert instruction in lowered.read_text()


def check(a, b, counts):
    ends = torch.tensor(counts, device=a[0].device).cumsum(0, dtype=torch.int32)
    got = grouped_mm(a[0], b[0].mT, offs=ends, out_dtype=F32)
    want = reference(a[1], b[1].mT, counts).float()
    torch.testing.assert_close(got.cpu(), want, rtol=0, atol=0, equal_nan=True)


@cases
def test_training(operands):
    counts = [131, 0, 170]
    check(operands.small(301, K), operands.small(3, N, K), counts)
    check(operands.every_byte(301, K), operands.small(3, N, K), counts)


@cases
def test_decoding(operands):
    counts = [1, 0, 18]
    check(operands.small(19, K), operands.small(3, N, K), counts)
    check(operands.small(19, K), operands.every_byte(3, N, K), counts)


@pytest.mark.parametrize(
    "target, format, dtype, instruction", [CASES[i] for i in (0, 3, 5, 9, 11, 14)]
)
def test_groups_along_k(operands):
    block = BLOCKS[operands.format]
    counts = [block, 0, 256, K - 256 - block]
    check(operands.small(72, K), operands.small(N, K), counts)


@pytest.mark.parametrize("target, format, dtype, instruction", CASES[3:6])
def test_a_nan_scale_stays_in_its_group(operands):
    block = BLOCKS[operands.format]
    a, b = operands.small(72, K), operands.small(N, K)
    for row, at in enumerate((0, 1, 2)):
        a[0].scale.view(torch.uint8)[row, at] = 255
        a[1][row, at * block : (at + 1) * block] = torch.nan
    check(a, b, [block, block, K - 2 * block])
