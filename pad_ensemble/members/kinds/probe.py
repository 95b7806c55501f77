"""A linear head on the features of a frozen network. The copies of its folds share that network and its features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.checksums import Arrays
from pad_ensemble.core.fingerprints import Digest
from pad_ensemble.core.progress import duration
from pad_ensemble.members.kinds.trained import Trained
from pad_ensemble.members.member import Member
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.member_folders import MemberFolder
from pad_ensemble.workspace.records import Split, Training

if TYPE_CHECKING:
    import torch

    from pad_ensemble.inference.scoring import Scorer
    from pad_ensemble.nn.classifier import Classifier, ReadOut


class Probe(Trained):
    """The weights of its `training` are the head's."""

    kind: str = "probe"
    # The checksum of the frozen network's weights.
    encoder: Digest
    # Where it stands for several copies, the heads of the others.
    others: tuple[Training, ...] = ()

    @classmethod
    def merged(cls, copies: Sequence[Self]) -> Sequence[Member]:
        return [copies[0].model_copy(update={"others": tuple(copy.training for copy in copies[1:])})]

    def scorers(self, workspace: Workspace, device: torch.device) -> list[Scorer]:
        return [replace(scorer, heads=len(self.trainings)) for scorer in super().scorers(workspace, device)]

    def logits_at_hand(self, workspace: Workspace, split: Split, device: torch.device) -> Floats:
        from pad_ensemble.members.encoders import Encoder

        encoder = Encoder(workspace, self.recipe, self.facts(), self.encoder, partial(self._frozen, workspace), device)
        heads = self._heads(workspace)
        return np.matmul(encoder.features(split), heads["weight"].T, dtype=np.float64) + heads["bias"]

    def network(self, workspace: Workspace) -> ReadOut:
        import torch

        from pad_ensemble.nn.classifier import ReadOut

        heads = self._heads(workspace)
        linear = torch.nn.Linear(heads["weight"].shape[1], len(self.trainings), device="meta")
        linear.load_state_dict({name: torch.from_numpy(each) for name, each in heads.items()}, assign=True)
        return ReadOut(self._frozen(workspace), linear).eval()

    def files(self, folder: MemberFolder) -> list[Path]:
        return [folder.file("encoder", self.encoder), *super().files(folder)]

    @property
    def trainings(self) -> list[Training]:
        return [self.training, *self.others]

    @property
    def origin(self) -> str:
        return "distilled" if self.training.teacher else "probe"

    def describe(self) -> str:
        return f"probe, val AUC {self.training.val_auc:.4f}, {duration(self.training.seconds)}; {self.facts().cost}"

    def _frozen(self, workspace: Workspace) -> Classifier:
        return self._built(
            workspace, {}, workspace.member_folders[self.name].checked("encoder", self.encoder, self.encoder)
        )

    def _heads(self, workspace: Workspace) -> Arrays:
        from safetensors.numpy import load

        heads = [load(workspace.member_folders[self.name].weights(each)) for each in self.trainings]
        return {name: np.concatenate([head[name] for head in heads]) for name in ("weight", "bias")}


KIND = Probe
