"""Results as DataFrames, which is also how a notebook shows them."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Tabular:
    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def remarks(self) -> list[str]:
        """What must be read with the table."""
        return []

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(float_format="{:.5g}".format, na_rep="") + paragraphs(self.remarks())


def paragraphs(sentences: list[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def frame_of(rows: list[dict[str, object]], index: str) -> pd.DataFrame:
    import pandas as pd  # Reading a workspace's records needs none of it.

    return pd.DataFrame(rows, columns=None if rows else [index]).set_index(index)
