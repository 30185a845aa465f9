"""The single operators that gpu.py times, each with torch's way to the same result."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F

import stridewise as sw

F32, F16, BF16, U8 = torch.float32, torch.float16, torch.bfloat16, torch.uint8


class Input(NamedTuple):
    shape: tuple
    dtype: torch.dtype
    channels_last: bool = False

    def __str__(self):
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{'x'.join(map(str, self.shape))} {dtype}{' channels-last' * self.channels_last}"

    def make(self, device):
        x = torch.randn(self.shape, device=device)
        x = (x * 50 + 128).clamp(0, 255).to(U8) if self.dtype == U8 else x.to(self.dtype)
        return x.contiguous(memory_format=torch.channels_last) if self.channels_last else x


class Case(NamedTuple):
    """With `backward`, what is timed is the gradient of each side, through autograd."""

    family: str
    what: str
    x: Input
    ours: Callable
    theirs: Callable
    backward: bool = False

    @property
    def name(self):
        return f"{self.what}{', backward' * self.backward}, {self.x}"


def transposes():
    for x, axes in [
        (Input((8192, 8192), F32), (1, 0)),
        (Input((10001, 9999), F16), (1, 0)),
        (Input((128, 64, 112, 112), F16), (0, 2, 3, 1)),
        (Input((256, 55, 55, 96), F32), (0, 3, 1, 2)),
        (Input((32, 4096, 16, 64), BF16), (0, 2, 1, 3)),
        (Input((32, 1080, 1920, 3), U8), (0, 3, 1, 2)),
        (Input((512, 3, 224, 224), F32), (0, 2, 3, 1)),
    ]:
        ours, theirs = (lambda x, a=axes: sw.transpose(x, a)), (lambda x, a=axes: x.permute(a).contiguous())
        yield Case("transpose", f"permute {axes}", x, ours, theirs)
    x = Input((16, 256, 128, 128), F16)
    yield Case(
        "transpose",
        "pixel shuffle 2",
        x,
        lambda x: sw.depth_to_space(x, 2, like="torch"),
        lambda x: F.pixel_shuffle(x, 2),
    )


def patches():
    for x, size, stride, padding in [
        (Input((32, 64, 56, 56), F32), 3, 1, 1),
        (Input((64, 64, 56, 56), F16), 3, 1, 1),
        (Input((32, 3, 224, 224), F32), 7, 2, 3),
        (Input((256, 3, 224, 224), F32), 16, 16, 0),
    ]:
        options = dict(stride=stride, padding=padding)
        yield from both_ways(
            "patches",
            f"unfold {size}/{stride}",
            x,
            lambda x, k=size, o=options: sw.patches(x, k, like="torch", **o),
            lambda x, k=size, o=options: F.unfold(x, k, **o),
        )
    yield from both_ways(
        "patches",
        "patches 3/1 NHWC",
        Input((64, 56, 56, 64), BF16),
        lambda x: sw.patches(x, 3, padding=1, layout="NHWC"),
        lambda x: (
            F.pad(x, (0, 0, 1, 1, 1, 1))
            .unfold(1, 3, 1)
            .unfold(2, 3, 1)
            .permute(0, 1, 2, 4, 5, 3)
            .contiguous()
        ),
    )
    yield Case(
        "patches",
        "tokens 16/16",
        Input((512, 3, 224, 224), BF16),
        lambda x: sw.patches(x, 16, stride=16, layout="NCHW"),
        lambda x: x.unfold(2, 16, 16).unfold(3, 16, 16).permute(0, 2, 3, 1, 4, 5).contiguous(),
    )


def pools():
    stem = (128, 64, 112, 112)
    for kind, x, size, stride, padding in [
        ("max", Input(stem, F32), 3, 2, 1),
        ("max", Input(stem, F16), 3, 2, 1),
        ("max", Input(stem, BF16, True), 3, 2, 1),
        ("max", Input(stem, F32), 2, 2, 0),
        ("max", Input((256, 96, 55, 55), F32), 3, 2, 0),
        ("max", Input((256, 256, 28, 28), F32), 3, 1, 1),
        ("avg", Input(stem, F16), 2, 2, 0),
        ("avg", Input((256, 288, 35, 35), F32, True), 3, 1, 1),
    ]:
        options = dict(stride=stride, padding=padding)
        ours, theirs = getattr(sw, f"{kind}_pool"), getattr(F, f"{kind}_pool2d")
        yield from both_ways(
            "pool",
            f"{kind} pool {size}/{stride}",
            x,
            lambda x, f=ours, k=size, o=options: f(x, k, like="torch", **o),
            lambda x, f=theirs, k=size, o=options: f(x, k, **o),
        )
    yield Case(
        "pool",
        "max pool 3/2 with indices",
        Input(stem, F32),
        lambda x: sw.argmax_pool(x, 3, stride=2, padding=1, like="torch"),
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    )
    for x, size in [
        (Input((1024, 2048, 7, 7), F32), 1),
        (Input((1024, 2048, 7, 7), F16, True), 1),
        (Input((128, 256, 56, 56), F32), 1),
        (Input((256, 512, 24, 24), F32), 7),
    ]:
        yield from both_ways(
            "pool",
            f"adaptive avg pool to {size}",
            x,
            lambda x, n=size: sw.adaptive_avg_pool(x, n, like="torch"),
            lambda x, n=size: F.adaptive_avg_pool2d(x, n),
        )[: 1 if size == 1 else 2]  # torch's gradient of a global mean is a view, which moves nothing


def resizes():
    maps = (32, 128, 64, 64)
    for x, size, mode, antialias in [
        (Input(maps, F32), (128, 128), "bilinear", False),
        (Input((64, 128, 64, 64), BF16, True), (128, 128), "bilinear", False),
        (Input((64, 128, 64, 64), F16), (128, 128), "nearest", False),
        (Input(maps, F32), (128, 128), "bicubic", False),
        (Input((16, 21, 65, 65), F32), (513, 513), "bilinear", False),
        (Input((32, 3, 720, 1280), F32), (500, 900), "bilinear", False),
        (Input((16, 3, 1080, 1920), F32), (224, 224), "bilinear", True),
    ]:
        yield from both_ways(
            "resize",
            f"{mode}{' antialiased' * antialias} to {size[0]}x{size[1]}",
            x,
            lambda x, s=size, m=mode, a=antialias: sw.resize(x, s, method=m, antialias=a, like="torch"),
            lambda x, s=size, m=mode, a=antialias: F.interpolate(x, s, mode=m, antialias=a),
        )
    photos = Input((32, 1080, 1920, 3), U8)

    def through_floats(x, size, mode, antialias=True):  # torch has no uint8 filters on a GPU
        return F.interpolate(x.permute(0, 3, 1, 2).float(), size, mode=mode, antialias=antialias)

    yield Case(
        "resize",
        "Pillow's cubic to 224x224",
        photos,
        lambda x: sw.resize(x, (224, 224), method="cubic", like="pillow", layout="NHWC"),
        lambda x: through_floats(x, (224, 224), "bicubic").round_().clamp_(0, 255).byte().permute(0, 2, 3, 1),
    )
    yield Case(
        "resize",
        "OpenCV's linear to 720x1280",
        photos,
        lambda x: sw.resize(x, (720, 1280), like="opencv", layout="NHWC"),
        lambda x: through_floats(x, (720, 1280), "bilinear", False).round_().byte().permute(0, 2, 3, 1),
    )
    yield Case(
        "resize",
        "preprocess to 224x224",
        Input((256, 375, 500, 3), U8),
        lambda x: sw.preprocess(x, (224, 224), mean=0.5, std=0.25),
        lambda x: through_floats(x, (224, 224), "bilinear").sub_(127.5).div_(63.75).contiguous(),
    )


def warps():
    made = {}

    def matrices(x):
        if len(x) not in made:
            made[len(x)] = x.new_tensor([[0.9, 0.2, 0.05], [-0.2, 0.9, 0]]).repeat(len(x), 1, 1)
        return made[len(x)]

    for x in [Input((256, 3, 224, 224), F32), Input((64, 64, 112, 112), F32, True)]:
        yield from both_ways(
            "warp",
            "bilinear affine warp",
            x,
            lambda x: sw.warp(x, matrices(x), like="torch"),
            lambda x: F.grid_sample(x, F.affine_grid(matrices(x), x.shape, False), align_corners=False),
        )


def lrns():
    for x in [
        Input((256, 96, 55, 55), F32),
        Input((256, 192, 56, 56), F16),
        Input((256, 96, 55, 55), F32, True),
        Input((256, 192, 56, 56), BF16, True),
    ]:
        yield from both_ways(
            "lrn",
            "LRN across 5",
            x,
            lambda x: sw.lrn(x, 5, like="torch"),
            lambda x: F.local_response_norm(x, 5),
        )
    for size in (3, 5):
        yield from both_ways(
            "lrn",
            f"LRN within {size}",
            Input((256, 64, 56, 56), F32),
            lambda x, k=size: sw.lrn(x, k, mode="within", layout="NCHW"),
            lambda x, k=size: x * (1 + 1e-4 * F.avg_pool2d(x * x, k, 1, k // 2)) ** -0.75,
        )


def both_ways(*fields):
    return [Case(*fields), Case(*fields, backward=True)]


CASES = [*transposes(), *patches(), *pools(), *resizes(), *warps(), *lrns()]
