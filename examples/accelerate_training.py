"""`accelerate` on an AlexNet-style network with LRN, and a SegNet-style one with unpooling.

pip install ".[torch]"
python examples/accelerate_training.py
"""

import copy
import time

import torch
from torch import nn

from stridewise.torch import accelerate


def alexnet():
    return nn.Sequential(
        *(nn.Conv2d(3, 64, 11, 4, 2), nn.ReLU(), nn.LocalResponseNorm(5, k=2), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(), nn.LocalResponseNorm(5, k=2), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU(), nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)),
        *(nn.AdaptiveAvgPool2d(6), nn.Flatten(), nn.Linear(256 * 6 * 6, 10)),
    )


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


class SegNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(3, 16), block(16, 32), block(32, 64)])
        self.up = nn.ModuleList([block(64, 32), block(32, 16), nn.Conv2d(16, 10, 3, padding=1)])
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)

    def forward(self, x):
        places = []
        for layer in self.down:
            x, indices = self.pool(layer(x))
            places.append(indices)
        for layer in self.up:
            x = layer(self.unpool(x, places.pop()))
        return x


def outputs_and_gradients(model, x, labels):
    model.zero_grad()
    scores = model(x)
    nn.functional.cross_entropy(scores, labels).backward()
    return [scores.detach(), *(parameter.grad for parameter in model.parameters())]


def step_time(model, x, labels):
    optimizer, start = torch.optim.SGD(model.parameters(), lr=1e-3), time.perf_counter()
    outputs_and_gradients(model, x, labels)
    optimizer.step()
    return time.perf_counter() - start


def compare(name, plain, x, labels):
    models = plain, accelerate(copy.deepcopy(plain))
    # In float32, one rounding can flip a maximum or a ReLU, and so move a whole gradient.
    exact = [outputs_and_gradients(copy.deepcopy(m).double(), x[:2].double(), labels[:2]) for m in models]
    torch.testing.assert_close(*exact, rtol=1e-9, atol=1e-12)
    torch.testing.assert_close(*(model(x) for model in models))
    slow, fast = map(min, zip(*([step_time(model, x, labels) for model in models] for _ in range(8))))
    print(f"{name}: same results; a step {slow * 1e3:.0f} ms -> {fast * 1e3:.0f} ms, {slow / fast:.2f}x")


torch.manual_seed(0)
compare("AlexNet", alexnet(), torch.randn(8, 3, 224, 224), torch.randint(10, (8,)))
compare("SegNet", SegNet(), torch.randn(8, 3, 128, 128), torch.randint(10, (8, 128, 128)))
