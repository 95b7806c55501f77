"""What a user would do without pad-ensemble: fine-tune a pretrained ResNet-18 on resized faces, in plain PyTorch."""

import cv2
import numpy as np
import pandas as pd
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

MODEL, SIZE, EPOCHS, BATCH, PEAK_RATE, BRIGHTNESS = "resnet18.a1_in1k", 112, 6, 64, 1e-3, 0.2


def load_faces(samples: pd.DataFrame) -> Tensor:
    images = [cv2.imread(path, cv2.IMREAD_COLOR_RGB) for path in samples["path"]]
    if "box" in samples:
        boxes = (np.array(box.split(), dtype=int) for box in samples["box"])
        images = [
            image[max(y, 0) : y + h, max(x, 0) : x + w] for image, (x, y, w, h) in zip(images, boxes, strict=True)
        ]
    resized = np.stack([cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for image in images])
    return torch.from_numpy(resized).permute(0, 3, 1, 2).contiguous() / 255


def logits_of(model: nn.Module, faces: Tensor) -> Tensor:
    mean, std = (torch.tensor(model.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    return model(((faces - mean) / std).to(next(model.parameters()).device)).cpu()


def fine_tune(train: pd.DataFrame, seed: int, device: str = "cpu") -> nn.Module:
    torch.manual_seed(seed)
    faces, labels = load_faces(train), torch.tensor((train["label"] == "attack").to_numpy()).long()
    model, steps = (
        timm.create_model(MODEL, pretrained=True, num_classes=2).to(device).train(),
        EPOCHS * (len(train) // BATCH),
    )
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, total_steps=steps)
    for rows in torch.multinomial(1 / labels.bincount()[labels], steps * BATCH, replacement=True).split(BATCH):
        batch = torch.where(torch.rand(BATCH, 1, 1, 1) < 0.5, faces[rows], faces[rows].flip(3))
        batch = (batch * torch.empty(BATCH, 1, 1, 1).uniform_(1 - BRIGHTNESS, 1 + BRIGHTNESS)).clamp(0, 1)
        optimiser.zero_grad()
        functional.cross_entropy(logits_of(model, batch), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def p_attack(model: nn.Module, samples: pd.DataFrame) -> np.ndarray:
    logits = torch.cat([logits_of(model, faces) for faces in load_faces(samples).split(BATCH)])
    return logits.double().softmax(dim=1)[:, 1].numpy()
