"""Filling the templates. They hold all the wording, and escape all that they are given."""

from importlib.metadata import version
from pathlib import Path

import jinja2

from pad_ensemble.core.progress import duration, percent
from pad_ensemble.report import mistakes, pictures, plots
from pad_ensemble.report.contents import Contents


def render_page(contents: Contents) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pad_ensemble.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"rate": percent, "area": _area, "score": _score, "counted": _counted, "duration": duration}
    templates.filters["number"] = "{:,}".format
    templates.globals |= {"mistakes": mistakes, "pictures": pictures, "plots": plots}
    with plots.house_style():
        return templates.get_template("page.html").render(vars(contents), version=version("pad-ensemble"))


def is_report(file: Path) -> bool:
    with file.open("rb") as stream:
        return b"pad-ensemble report</title>" in stream.read(4096)


def _area(auc: float) -> str:
    return format(auc, ".6f" if 0.999 < auc < 1 else ".4f")


def _score(score: float) -> str:
    return f"{score:.7f}" if 0.999 < score < 1 else f"{score:.4g}"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
