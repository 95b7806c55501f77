"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show

if TYPE_CHECKING:
    from pad_ensemble.stages.report import Reported


def report(
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    split: Annotated[
        str | None, Option(metavar="NAME", help="The split to measure. By default, the labelled test split or val.")
    ] = None,
    no_images: Annotated[bool, Option("--no-images", help="Leave out all faces, so the page can be shared.")] = False,
    seed: o.Seed = 0,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Write one offline HTML page: figures, errors, leaks and crops."""
    opened = pad.Workspace(workspace, trust_code)
    show(pad.write_report(opened, out, split, not no_images, seed, device), as_json, _reported_lines)


def _reported_lines(done: Reported) -> list[str]:
    about = f"{done.leader} on {done.split}" if done.leader else "the data alone, since no member can be measured yet"
    return [*(f"Leak check: {leak}" for leak in done.leaks), f"Wrote {done.file}, about {about}."]
