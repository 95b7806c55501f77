"""The whole state of a run as one safetensors file, so that it can go on exactly where it stopped."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel

from pad_ensemble.core.checksums import BLANK_CHECKSUM, sealed
from pad_ensemble.training.learner import Learner


class Validation(BaseModel):
    step: int
    loss: float
    # None for a fold's copy, which must not look at what it holds out.
    auc: float | None = None
    eer: float | None = None
    metric: float | None = None
    # How far the AUC may fall short of an earlier one by the luck of who is in val.
    leeway: float = 0


class Progress(BaseModel):
    step: int = 0
    seconds: float = 0
    history: list[Validation] = []
    # The losses since the last validation.
    loss_total: float = 0.0

    @property
    def best(self) -> Validation:
        """The last whose val AUC is not clearly below the highest. An early lucky one does worse on new people."""
        highest = max(validation.auc or 0 for validation in self.history)
        return next(each for each in reversed(self.history) if (each.auc or 0) + each.leeway >= highest)


class RunState:
    def __init__(self, learner: Learner, optimiser: torch.optim.Optimizer, scaler: torch.GradScaler) -> None:
        self.learner, self.optimiser, self.scaler = learner, optimiser, scaler
        self.progress = Progress()
        self.best_weights: dict[str, torch.Tensor] = {}

    def to_bytes(self) -> bytes:
        notes = json.dumps({"progress": self.progress.model_dump(), "scaler": self.scaler.state_dict()})
        parts = {
            "learner": self.learner.state_dict(),
            "best": self.best_weights,
            "notes": {"json": torch.frombuffer(bytearray(notes.encode()), dtype=torch.uint8)},
            **{f"moments{place}": state for place, state in self.optimiser.state_dict()["state"].items()},
        }
        tensors = {f"{part}/{name}": value for part in parts for name, value in parts[part].items()}
        return sealed(to_safetensors(tensors, BLANK_CHECKSUM))

    def restore(self, content: bytes) -> None:
        parts: dict[str, dict[str, Any]] = {}
        for key, tensor in safetensors.torch.load(content).items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        notes = json.loads(parts["notes"]["json"].numpy().tobytes())
        self.progress, self.best_weights = Progress(**notes["progress"]), parts.get("best", {})
        self.learner.load_state_dict(parts["learner"])
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        for place, parameter in enumerate(parameters):
            for name, tensor in parts.get(f"moments{place}", {}).items():
                # A fused optimiser walks raw memory, so each moment must be laid out like its parameter.
                laid_out = torch.empty_like(parameter).copy_(tensor) if tensor.ndim else tensor.to(parameter.device)
                self.optimiser.state[parameter][name] = laid_out


def to_safetensors(tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Copies, since safetensors refuses tensors that share memory, as those of a layer with two names do.
    copies = {
        name: each.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, each in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)
