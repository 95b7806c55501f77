"""`download`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show, table

if TYPE_CHECKING:
    from pad_ensemble.stages.download import Downloaded


def download(
    names: Annotated[list[str], Argument(help="Pipelines, members, timm:NAME or yunet.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, $PAD_ENSEMBLE_WEIGHTS.")] = None,
    as_json: o.Json = False,
) -> None:
    """Fetch pretrained weights into a folder, for a machine with no network."""
    show(pad.download(names, out), as_json, _downloaded_lines)


def _downloaded_lines(files: list[Downloaded]) -> list[str]:
    rows = [[each.file, "downloaded" if each.is_new else "there already", each.licence] for each in files]
    return table(["file", "", "licence"], rows) if rows else ["These start from no published weights."]
