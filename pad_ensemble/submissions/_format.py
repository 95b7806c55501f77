"""The description of a leaderboard's file, as `submissions/*.toml` gives it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.plugins import load_plugin
from pad_ensemble.core.settings import Settings
from pad_ensemble.metrics import Metric, Positive

Row = list[str | float]
COMPLEMENT = "1-score"


class Format(Settings):
    description: str = ""
    # `table`, or `json-object`, which is keyed by the first column.
    writer: str = "table"
    # `score` once, and any of `1-score`, `id`, `label`, `is_live`, `subject`, `video`, `frame`, `attack_type`, `depth`,
    # `ir`, or a column of the organisers' list.
    columns: tuple[str, ...]
    # What the file calls each column. Without it there is no header line.
    header: tuple[str, ...] | None = None
    # A comma, semicolon, bar, tab or space.
    separator: str = Field(default=",", pattern=r"^[,;|\t ]$")
    # The name of the file within a zip, where the leaderboard wants one.
    zip_entry: str | None = Field(default=None, pattern=r"^[^/\\]+$")
    # With a row for each video, `id` is its name and `score` the mean of its frames.
    per: Literal["sample", "video"] = "sample"
    # Whether joined splits may each have a row of the same id.
    ids_may_repeat: bool = False
    # Whether the organisers' val comes before test, since they take their threshold from it.
    starts_with_val: bool = False
    # "unconfirmed" where the organisers contradict themselves, so that the user must say.
    higher: Literal["attack", "live", "unconfirmed"]
    # What the leaderboard ranks by, as `fuse` takes it.
    metric: str | None = None
    positive: Positive = "attack"
    # Shown whenever the file is written.
    note: str | None = None

    @property
    def suffix(self) -> str:
        if self.zip_entry:
            return ".zip"
        return ".json" if self.writer == "json-object" else ".csv" if self.separator == "," else ".txt"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.columns.count("score") != 1:
            raise ValueError("columns must name 'score' exactly once.")
        if self.header is not None and len(self.header) != len(self.columns):
            raise ValueError("header needs one name for each of the columns.")
        try:
            load_plugin(__package__, "writer", self.writer)
            self.ranked_by()
        except PadError as error:
            raise ValueError(error) from None
        return self

    def ranked_by(self) -> Metric | None:
        return Metric.parse(self.metric, self.positive) if self.metric else None
