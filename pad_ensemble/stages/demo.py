"""The demo: the `demo` pipeline on synthetic faces."""

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option
from pad_ensemble.data.synthetic import FILE_PREFIX, write_synthetic_faces
from pad_ensemble.members.jobs import TrainOptions
from pad_ensemble.stages.prepare import prepare
from pad_ensemble.stages.run import Outcome, RunOptions, run
from pad_ensemble.workspace import Workspace


def demo(workspace: Workspace, seed: int = 0, device: str | None = None) -> Outcome:
    """Draw synthetic faces, train three small members on them, fuse them three ways and write a submission."""
    images = workspace.root / "synthetic-faces"
    splits = workspace.splits.dataset().splits.values()
    if not all(workspace.splits.rows(split)["id"].str.startswith(FILE_PREFIX).all() for split in splits):
        raise PadError(
            f"{workspace.root} holds your own data, which the demo would replace. Choose another {option('workspace')}."
        )
    workspace.create()
    log.info(f"Drawing synthetic live, print and replay images in {images}")
    prepare(workspace, write_synthetic_faces(images, seed=seed))
    return run(
        workspace,
        "demo",
        options=RunOptions(train=TrainOptions(schedule="short", seed=seed, device=device, force=True)),
    )
