"""The predictor that the flags of `predict` and `serve` ask for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o

BundleFolder = Annotated[Path | None, Option(metavar="DIR", help="Run this export, in place of the workspace.")]
Cascade = Annotated[bool | None, Option(help=f"{o.CASCADE} By default, as the bundle was exported.")]
Frames = Annotated[
    int | None, Option(metavar="N", help="How many frames of a clip or a camera decide. By default, 16.")
]


@dataclass(frozen=True)
class Source:
    ready: bool
    non_commercial: bool
    bundle: Path | None
    workspace: Path | None
    trust_code: bool = False

    def __post_init__(self) -> None:
        if self.non_commercial and not self.ready:
            raise pad.PadError("--non-commercial adds members to --ready. Give that too, or leave it out.")
        if self.ready and (self.bundle or self.workspace):
            raise pad.PadError("--ready needs no bundle and no workspace. Give one of the three.")

    def predictor(self, frames: int | None, **options: Any) -> pad.Predictor:
        options |= {} if frames is None else {"frames_per_video": frames}
        if self.ready:
            from pad_ensemble.members.ready import ready_bundle

            return pad.Predictor(ready_bundle(self.non_commercial), **options)
        if self.bundle:
            return pad.Predictor(self.bundle, **options)
        workspace = pad.Workspace(self.workspace, self.trust_code)
        if not workspace.root.exists():
            raise pad.PadError(
                f"There is no workspace {workspace.root}. Give --ready, which needs no training, or --bundle DIR."
            )
        return pad.Predictor(workspace, **options)
