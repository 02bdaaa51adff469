"""The three models that the signature rewrites are measured on.

matting    PP-HumanMatting's architecture at 1024x1024, with its Unsqueeze-Pad-Squeeze paddings
dlrm       a recommender whose embedding bags are Gather followed by ReduceSum
small_mlp  a network so small that the cost of a call outweighs its arithmetic
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.zoo.model import Feed, Model, image_feed


def convs(
    *widths: int, dilated: Sequence[int] = (), stride: int = 1, kernel: int = 3, pad: bool = True
) -> nn.Sequential:
    """A chain of Conv, BatchNorm and ReLU; `dilated` lists the positions with dilation 2."""
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        dilation = 2 if index in dilated else 1
        padding = dilation * (kernel // 2) if pad else 0
        conv = nn.Conv2d(inputs, outputs, kernel, stride if index == 0 else 1, padding, dilation)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


def scaled(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def pad_through_5d(x: Tensor, amount: int) -> Tensor:
    """Pads height and width the way Paddle does: unsqueeze2, pad3d, squeeze2."""
    return F.pad(x.unsqueeze(2), [amount] * 4 + [0, 0]).squeeze(2)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, project: bool) -> None:
        super().__init__()
        self.body = convs(inputs, outputs, outputs, stride=stride)[:-1]
        pool = [nn.AvgPool2d(2, ceil_mode=True)] if stride == 2 else []
        self.shortcut = nn.Sequential(*pool, *convs(inputs, outputs, kernel=1)[:-1]) if project else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.shortcut(x))


def stage(inputs: int, outputs: int, blocks: int, stride: int) -> nn.Sequential:
    rest = [Residual(outputs, outputs, 1, False) for _ in range(blocks - 1)]
    return nn.Sequential(Residual(inputs, outputs, stride, True), *rest)


def decoder(outputs: int) -> nn.ModuleList:
    levels = [convs(1024, 512, 512, 256, dilated=(1, 2)), convs(512, 256, 256, 128), convs(256, 128, 128, 64)]
    levels += [convs(128, 128, 128, 64), convs(128, 64, 64, 64)]
    return nn.ModuleList([*levels, nn.Sequential(convs(64, 64, 64), nn.Conv2d(64, outputs, 3, padding=1))])


class Matting(nn.Module):
    BINS = (1, 2, 4)  # The original's 1, 3 and 5 need a 2048x2048 image.

    def __init__(self) -> None:
        super().__init__()
        self.stem = convs(3, 32, 32, 64, stride=2)
        self.stages = nn.ModuleList(
            [stage(64, 64, 3, 1), stage(64, 128, 4, 2), stage(128, 256, 6, 2), stage(256, 512, 3, 2)]
        )
        self.bins = nn.ModuleList(convs(512, 512, kernel=1) for _ in self.BINS)
        self.pyramid = convs(2048, 512)
        self.context = nn.ModuleList(convs(512, width) for width in (256, 128, 64, 64))
        self.bridge = convs(512, 512, 512, 512, dilated=(0, 1, 2))
        self.glance, self.focus = decoder(3), decoder(34)
        self.refine_half = convs(39, 24, 16, pad=False)
        self.refine_full = nn.Sequential(convs(19, 12, pad=False), nn.Conv2d(12, 1, 3))

    def forward(self, image: Tensor) -> Tensor:
        features = [self.stem(scaled(image, 0.25))]
        x = F.max_pool2d(features[0], 3, 2, 1)
        for block in self.stages:
            features.append(x := block(x))
        side = int(x.shape[-1])
        pooled = [
            scaled(conv(F.avg_pool2d(x, side // n)), side // n) for n, conv in zip(self.BINS, self.bins, strict=True)
        ]
        pyramid = self.pyramid(torch.cat([x, *pooled[::-1]], 1))

        glance = scaled(self.glance[0](torch.cat([pyramid, x], 1)), 2)
        focus = scaled(self.focus[0](torch.cat([self.bridge(x), x], 1)), 2)
        for level in range(1, 5):
            context = scaled(self.context[level - 1](pyramid), 2**level)
            glance = scaled(self.glance[level](torch.cat([context, glance], 1)), 2)
            focus = scaled(self.focus[level](torch.cat([focus, features[4 - level]], 1)), 2)
        trimap, focus = self.glance[5](glance).softmax(1), self.focus[5](focus)
        region = trimap.argmax(1, keepdim=True)
        alpha = focus[:, :1].sigmoid() * (region == 1).float() + (region == 0).float()

        x = scaled(torch.cat([focus[:, 2:].relu(), alpha, trimap], 1), 2)
        x = self.refine_half(torch.cat([pad_through_5d(x, 3), pad_through_5d(scaled(image, 0.5), 3)], 1))
        x = torch.cat([F.interpolate(x, scale_factor=2.0), pad_through_5d(image, 2)], 1)
        return self.refine_full(x)  # Not clipped to [0, 1]: with random weights that would hide errors.


def mlp(*widths: int) -> nn.Sequential:
    layers = [layer for i, o in pairwise(widths) for layer in (nn.Linear(i, o), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Dlrm(nn.Module):
    TABLES, ROWS, WIDTH, BAG = 26, 10_000, 16, 8

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(self.ROWS, self.WIDTH) for _ in range(self.TABLES))
        self.bottom, self.top = mlp(13, 512, 256, 64, self.WIDTH), mlp(367, 512, 256, 1)
        rows, columns = torch.tril_indices(self.TABLES + 1, self.TABLES + 1, -1)
        self.register_buffer("pairs", rows * (self.TABLES + 1) + columns)

    def forward(self, dense: Tensor, sparse: Tensor) -> Tensor:
        x = self.bottom(dense).relu()
        vectors = torch.stack([x, *(table(sparse[i]).sum(1) for i, table in enumerate(self.tables))], 1)
        dots = torch.bmm(vectors, vectors.transpose(1, 2)).flatten(1)
        return self.top(torch.cat([x, dots.index_select(1, self.pairs)], 1))


class SmallMlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mean, self.deviation = nn.Parameter(torch.zeros(32)), nn.Buffer(torch.rand(32) + 0.5)
        self.net = mlp(32, 64, 64, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.net((x - self.mean) / self.deviation)


def matting() -> Model:
    def feed(batch: int, height: int, width: int) -> Feed:
        return image_feed(min(batch, 2), height, width)  # Keeps calibration within a few gigabytes.

    return Model(Matting(), feed, [(1, 1024, 1024)], output="alpha", outliers=0.02)


def dlrm() -> Model:
    def feed(batch: int) -> Feed:
        return {"dense": torch.randn(batch, 13), "sparse": torch.randint(Dlrm.ROWS, (Dlrm.TABLES, batch, Dlrm.BAG))}

    gains = {f"tables.{i}.weight": 0.25 for i in range(Dlrm.TABLES)}
    return Model(Dlrm(), feed, [(128,)], gains=gains)


def small_mlp() -> Model:
    return Model(SmallMlp(), lambda batch: {"x": torch.randn(batch, 32)}, [(1,)], gains={"net.4.weight": 2.0})
