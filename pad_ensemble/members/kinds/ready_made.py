"""A classifier that someone else has trained. It is kept as an ONNX graph, so the workspace needs no other file."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import DamagedFile, PadError
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.roles import FITTING_ROLES
from pad_ensemble.core.weights import PUBLISHED, published_files
from pad_ensemble.core.wording import command
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.inference.quality import Limits, require_known_limits
from pad_ensemble.members.member import Member
from pad_ensemble.recipes.ready_made import ModelInput, ModelOutput
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.member_folders import MemberFolder
from pad_ensemble.workspace.records import Dataset

if TYPE_CHECKING:
    import onnx
    import torch

    from pad_ensemble.inference.scoring import Scorer

MAX_MODEL_BYTES = 1 << 30


class ReadyMade(Member):
    kind: str = "ready-made"
    description: str = ""
    # The name of published weights, or an ONNX file.
    model: str
    licence: str = "no licence stated"
    # Of one view. The cascade runs cheap members first.
    gflops: float = Field(default=1, ge=0)
    views: Views
    input: ModelInput
    output: ModelOutput
    # Of the quality check, since it is not known what it trained on. Where none are given, the floors hold.
    limits: Limits = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_views_and_limits(self) -> Self:
        if self.views.planes != ("rgb",):
            raise ValueError("a ready-made member takes colour images alone")
        require_known_limits(self.limits)
        return self

    @classmethod
    def create(cls, workspace: Workspace, settings: Mapping[str, Any]) -> Self:
        """A file counts by its content, wherever it lies."""
        draft = super().create(workspace, settings)
        if published := PUBLISHED.get(draft.model):
            content: object = [file.sha256 for file in published.files]
        else:
            content = fingerprint(draft._classifier().SerializeToString())
        scoring = draft.model_dump(mode="json", include={"views", "input", "output"})
        licence = published.licence if published else draft.licence
        return draft.model_copy(update={"fingerprint": fingerprint(scoring, content), "licence": licence})

    def install(self, workspace: Workspace) -> None:
        with suppress(DamagedFile):
            self.graphs(workspace)
            return
        graph = np.frombuffer(self.build_graph(), np.uint8)
        write_bytes(self._file(workspace.member_folders[self.name]), arrays_to_bytes({"graph": graph}))

    def build_graph(self) -> bytes:
        from pad_ensemble.exporting.adapting import adapted

        return adapted(self.name, self._classifier(), self.views, self.input, self.output)

    def facts(self) -> MemberFacts:
        return MemberFacts(
            name=self.name,
            views=self.views,
            flops_per_view=round(self.gflops * 1e9),
            on_boxes=self.views.margin > 0,
            limits=self.limits,
        )

    def scorers(self, workspace: Workspace, device: torch.device) -> list[Scorer]:
        from pad_ensemble.inference.runtime import onnx_scorer

        return [onnx_scorer(self.name, graph, self.views) for graph in self.graphs(workspace)]

    def graphs(self, workspace: Workspace) -> list[bytes]:
        file = self._file(workspace.member_folders[self.name])
        return [read_arrays(file, f"Run {command('add-member')} again, as before.")[0]["graph"].tobytes()]

    def held_out(self, dataset: Dataset) -> list[str]:
        return [split.name for split in dataset.playing(FITTING_ROLES) if split.modalities]

    def files(self, folder: MemberFolder) -> list[Path]:
        return [self._file(folder)]

    def describe(self) -> str:
        return f"ready-made ({self.licence}); {self.facts().cost}"

    def _file(self, folder: MemberFolder) -> Path:
        return folder.file("graph", self.fingerprint)

    def _classifier(self) -> onnx.ModelProto:
        from pad_ensemble.exporting.adapting import read_model
        from pad_ensemble.exporting.silent_face import silent_face

        if self.model == "silent-face":
            return silent_face(*published_files(self.model))
        file = published_files(self.model)[0] if self.model in PUBLISHED else Path(self.model)
        if not file.is_file():
            raise PadError(f"The model of {self.name} is missing: there is no file {file}.")
        if file.stat().st_size > MAX_MODEL_BYTES:
            raise PadError(f"{file} is larger than 1 GiB, the limit for a ready-made model.")
        return read_model(file)


KIND = ReadyMade
