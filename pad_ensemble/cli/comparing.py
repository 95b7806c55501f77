"""`compare` and `remove`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import megabytes, show, table
from pad_ensemble.core.progress import percent

if TYPE_CHECKING:
    from pad_ensemble.stages.compare import Comparison
    from pad_ensemble.stages.remove import Removed

Name = Annotated[str, Argument(help="A member or a fusion. Where both have the name, member:NAME or fusion:NAME.")]


def compare(
    first: Name,
    second: Annotated[str, Argument(help="Another.")],
    split: Annotated[str | None, Option(metavar="NAME", help="By default, the rows that both have held out.")] = None,
    metric: o.MetricText = None,
    positive: o.Positive = None,
    shown: Annotated[int, Option("--show", min=0, help="How many of the disagreements to print.")] = 10,
    seed: o.Seed = 0,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Tell whether two members or fusions differ, and on which samples."""
    compared = pad.compare(pad.Workspace(workspace, trust_code), first, second, split, metric, positive, seed, device)
    show(compared, as_json, lambda compared: _comparison_lines(compared, shown))


def remove(
    name: Name,
    force: Annotated[bool, Option("--force", help="Remove it although fusions or submissions need it.")] = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Delete a member or a fusion, and say what depends on it."""
    show(pad.remove(pad.Workspace(workspace), name, force), as_json, _removed_lines)


def _comparison_lines(compared: Comparison, shown: int) -> Iterator[str]:
    yield from [compared.verdict, ""]
    rows = {
        str(compared.metric) if name == "metric" else name.upper(): [
            percent(each.first),
            percent(each.second),
            f"{100 * each.difference:+.3f} [{100 * each.low:+.3f}, {100 * each.high:+.3f}]",
            "clear" if each.is_clear else "",
        ]
        for name, each in compared.figures.items()
    }
    header = [f"{compared.samples:,} samples", compared.first, compared.second, "difference in points", ""]
    yield from table(header, ([name, *cells] for name, cells in rows.items()))
    yield f"In brackets: paired 95% intervals, by {compared.resampled}.\n"
    differ = compared.disagreements
    counts = " and ".join(
        f"{name} on {(differ['right'] == name).sum():,}" for name in (compared.first, compared.second)
    )
    yield f"They disagree on {len(differ):,} samples" + (f". Right are {counts}." if len(differ) else ".")
    if len(some := differ.head(shown)):
        yield from table(
            ["id", "label", compared.first, compared.second, "right"],
            ([row.id, row.label, f"{row.first:.4g}", f"{row.second:.4g}", row.right] for row in some.itertuples()),
        )
        yield "Their thresholds are {:.4g} and {:.4g}.".format(*compared.thresholds)
    if compared.notes:
        yield from ["", *compared.notes]


def _removed_lines(removed: Removed) -> list[str]:
    freed = f", which frees {megabytes(removed.freed_bytes)}" if removed.freed_bytes else ""
    return [f"Removed the {removed.kind} {removed.name}{freed}.", *removed.notes]
