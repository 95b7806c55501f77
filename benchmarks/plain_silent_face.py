"""Silent-Face's pair in plain PyTorch, fed as its maker feeds it, but loaded only once. As a script, it judges a photo.

python benchmarks/plain_silent_face.py PHOTO
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from pad_ensemble.core.old_checkpoints import read_state_dict
from pad_ensemble.core.weights import published_files

# The inner width of each block of each stage.
NARROW = ((103, 13, 13, 13, 13), (231, 231, 52, 26, 77, 26, 26), (308, 26, 26))
WIDE = ((103, 13, 26, 13, 52), (231, 154, 52, 26, 52, 26, 26), (308, 26, 26))


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, prelu: bool = True) -> nn.Module:
    layers = [
        nn.Conv2d(inputs, outputs, size, stride, int(size == 3), groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]
    return nn.Sequential(*layers, *[nn.PReLU(outputs)] * prelu)


class Block(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int, gated: bool) -> None:
        super().__init__()
        self.residual = stride == 1
        self.layers = nn.Sequential(
            conv(inputs, hidden), conv(hidden, hidden, 3, stride, hidden), conv(hidden, outputs, prelu=False)
        )
        squeeze, excite = conv(outputs, outputs // 4, prelu=False), conv(outputs // 4, outputs, prelu=False)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Sigmoid()) if gated else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.layers(x)
        y = y * self.gate(y) if self.gate else y
        return x + y if self.residual else y


def mini_fas_net(widths: Sequence[Sequence[int]], weights: Path) -> nn.Module:
    layers, inputs = [conv(3, 32, 3, 2), conv(32, 32, 3, groups=32)], 32
    for outputs, stage in zip((64, 128, 128), widths, strict=True):
        for place, hidden in enumerate(stage):
            layers.append(Block(inputs, hidden, outputs, 1 if place else 2, widths == WIDE and place == len(stage) - 1))
            inputs = outputs
    layers += [conv(128, 512), conv(512, 512, 5, groups=512, prelu=False), nn.Flatten()]
    network = nn.Sequential(
        *layers, nn.Linear(512, 128, bias=False), nn.BatchNorm1d(128), nn.Linear(128, 3, bias=False)
    )
    published = map(torch.from_numpy, read_state_dict(weights).values())
    network.load_state_dict(dict(zip(network.state_dict(), published, strict=True)))
    return network.eval()


class SilentFace:
    def __init__(self) -> None:
        narrow, wide = published_files("silent-face")
        self.networks = {2.7: mini_fas_net(NARROW, narrow), 4: mini_fas_net(WIDE, wide)}
        self.detector = cv2.FaceDetectorYN.create(str(published_files("yunet")[0]), "", (320, 320), 0.8)

    def find(self, bgr: np.ndarray) -> np.ndarray | None:
        """One pass of YuNet, on a frame of at most 640 pixels."""
        scale = min(640 / max(bgr.shape), 1)
        small = cv2.resize(bgr, None, fx=scale, fy=scale)
        self.detector.setInputSize(small.shape[1::-1])
        faces = self.detector.detect(small)[1]
        return None if faces is None else (faces[0, :4] / scale).astype(int)

    @torch.no_grad()
    def p_attack(self, bgr: np.ndarray, box: Sequence[int]) -> float:
        corner, extent, last = np.array(box[:2]), np.array(box[2:]), np.array(bgr.shape[1::-1]) - 1
        p_live = 0.0
        for scale, network in self.networks.items():
            sides = extent * min(scale, *(last / extent))
            start = (corner + extent / 2 - sides / 2).clip(0, (last - sides).clip(min=0))
            (left, top), (right, bottom) = start.astype(int), (start + sides + 1e-9).astype(int)
            crop = cv2.resize(bgr[top : bottom + 1, left : right + 1], (80, 80))
            p_live += network(torch.from_numpy(crop.transpose(2, 0, 1)).float()[None]).softmax(1)[0, 1].item()
        return 1 - p_live / 2


if __name__ == "__main__":
    pair, photo = SilentFace(), cv2.imread(sys.argv[1])
    print(pair.p_attack(photo, pair.find(photo)))
