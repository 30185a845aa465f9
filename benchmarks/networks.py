"""ResNet-18, a U-Net and LR-ASPP on MobileNetV3-Large, as their papers describe them, with random weights."""

import torch
from torch import nn
from torch.nn import functional as F


def unit(inputs, outputs, size=3, stride=1, activation=nn.ReLU, groups=1, dilation=1):
    padding = size // 2 * dilation
    conv = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([activation(inplace=True)] if activation else []))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(unit(inputs, outputs, 3, stride), unit(outputs, outputs, activation=None))
        self.skip = nn.Identity() if stride == 1 else unit(inputs, outputs, 1, stride, None)

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x), inplace=True)


def resnet18():
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    stem = unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


class UNet(nn.Module):
    def __init__(self, widths=(16, 32, 64, 128, 256)):
        super().__init__()

        def twice(inputs, outputs):
            return nn.Sequential(unit(inputs, outputs), unit(outputs, outputs))

        self.down, self.pool = nn.ModuleList(map(twice, (3, *widths), widths)), nn.MaxPool2d(2)
        self.up = nn.ModuleList(twice(a + b, b) for a, b in zip(widths[::-1], widths[-2::-1]))
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x):
        skips = []
        for layer in self.down:
            skips.append(x := layer(self.pool(x) if skips else x))
        for layer, skip in zip(self.up, skips[-2::-1]):
            x = layer(torch.cat([skip, F.interpolate(x, skip.shape[2:], mode="bilinear")], 1))
        return self.head(x)


class Excitation(nn.Module):
    def __init__(self, channels):
        super().__init__()
        squeezed = (channels // 4 + 7) // 8 * 8
        convs = nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1)
        self.scale = nn.Sequential(nn.AdaptiveAvgPool2d(1), *convs, nn.Hardsigmoid())

    def forward(self, x):
        return x * self.scale(x)


class Inverted(nn.Module):
    def __init__(self, inputs, size, wide, outputs, is_excited, activation, stride, dilation):
        super().__init__()
        self.has_skip = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            *[unit(inputs, wide, 1, 1, activation)] * (wide != inputs),
            unit(wide, wide, size, stride, activation, wide, dilation),
            *[Excitation(wide)] * is_excited,
            unit(wide, outputs, 1, 1, None),
        )

    def forward(self, x):
        return self.body(x) + x if self.has_skip else self.body(x)


RELU, SWISH = nn.ReLU, nn.Hardswish
MOBILE = [  # the arguments of Inverted
    (16, 3, 16, 16, False, RELU, 1, 1),
    (16, 3, 64, 24, False, RELU, 2, 1),
    (24, 3, 72, 24, False, RELU, 1, 1),
    (24, 5, 72, 40, True, RELU, 2, 1),
    *[(40, 5, 120, 40, True, RELU, 1, 1)] * 2,
    (40, 3, 240, 80, False, SWISH, 2, 1),
    (80, 3, 200, 80, False, SWISH, 1, 1),
    *[(80, 3, 184, 80, False, SWISH, 1, 1)] * 2,
    (80, 3, 480, 112, True, SWISH, 1, 1),
    (112, 3, 672, 112, True, SWISH, 1, 1),
    (112, 5, 672, 160, True, SWISH, 1, 2),
    *[(160, 5, 960, 160, True, SWISH, 1, 2)] * 2,
]


class LRASPP(nn.Module):
    def __init__(self, classes=21):
        super().__init__()
        blocks = [Inverted(*row) for row in MOBILE]
        self.low = nn.Sequential(unit(3, 16, 3, 2, SWISH), *blocks[:4])
        self.high = nn.Sequential(*blocks[4:], unit(160, 960, 1, 1, SWISH))
        self.features = unit(960, 128, 1)
        self.scale = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(960, 128, 1, bias=False), nn.Sigmoid())
        self.low_scores, self.high_scores = nn.Conv2d(40, classes, 1), nn.Conv2d(128, classes, 1)

    def forward(self, x):
        high = self.high(low := self.low(x))
        high = F.interpolate(self.features(high) * self.scale(high), low.shape[2:], mode="bilinear")
        return F.interpolate(self.low_scores(low) + self.high_scores(high), x.shape[2:], mode="bilinear")
