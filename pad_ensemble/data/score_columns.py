"""Which columns of score tables are members, and what each is called."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.wording import option
from pad_ensemble.data.bookkeeping import are_whole, is_bookkeeping
from pad_ensemble.data.direction import complement
from pad_ensemble.data.headers import column_key
from pad_ensemble.data.score_tables import IN_MEMORY, PLAIN_NAMES, ScoreTable, name_after
from pad_ensemble.fusion import Scale


@dataclass(frozen=True)
class ScoreColumn:
    """Where a member's scores stand."""

    table: ScoreTable
    name: str


def bookkeeping_columns(table: ScoreTable, meant: Collection[str]) -> list[str]:
    """`meant` are names that are known to be members', and so are taken whatever they hold."""
    fractional = [name for name in table.members if not are_whole(table.values(name))]
    beside_fractions = any(not is_bookkeeping(name, table.values(name), False) for name in fractional)
    return [
        name
        for name in table.members
        if name not in meant and is_bookkeeping(name, table.values(name), beside_fractions)
    ]


def named_columns(
    columns: Sequence[ScoreColumn],
    split: str,
    chosen: Sequence[str],
    new_names: Sequence[str],
    at_hand: Collection[str],
) -> dict[str, ScoreColumn]:
    """A member goes by the name of its column, or of its file where that of the only column does not tell it apart."""
    uses, widths = Counter(each.name for each in columns), Counter(each.table.file for each in columns)

    def name_of(column: ScoreColumn) -> str:
        says_nothing = column_key(column.name) in PLAIN_NAMES or uses[column.name] > 1
        is_alone = widths[column.table.file] == 1 and column.table.file != IN_MEMORY
        return (
            name_after(column.table.file, split)
            if says_nothing and is_alone and column.name not in chosen
            else column.name
        )

    names = list(map(name_of, columns))
    if chosen:
        if strange := [name for name in chosen if name not in names]:
            raise unknown("member", strange[0], names)
        columns, names = [columns[names.index(name)] for name in chosen], list(chosen)
    if new_names and len(new_names) != len(names):
        raise PadError(
            f"{option('as')} needs {len(names)} names, with commas between: one for each of {first_few(names)}."
        )
    spellings = {name.casefold(): name for name in at_hand}
    names = [name if name in at_hand else spellings.get(name.casefold(), name) for name in new_names or names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PadError(
            f"More than one member would be named {first_few(repeated)}. Name each with {option('as', 'A,B')}."
        )
    return dict(zip(names, columns, strict=True))


def attack_high(source: ScoreColumn, scale: Scale, higher: str) -> Floats:
    table, name = source.table, source.name
    scores = table.scores(name)
    if (meant := PLAIN_NAMES.get(column_key(name))) and meant != higher:
        raise PadError(f"{table.file} calls its scores {name}, so higher means {meant}. Use {option('higher', meant)}.")
    if scale == "probability" and len(outside := table.samples["id"][(scores < 0) | (scores > 1)]):
        raise PadError(
            f"{table.file}, line {outside.index[0]}: column {name} is outside 0 to 1 for {first_few(outside)}. "
            f"Logits and other unbounded scores need {option('scale', 'raw')}."
        )
    if higher == "live":
        scores = complement(scores) if scale == "probability" else -scores
    return scores + 0.0  # -0.0 becomes 0.0, so that equal scores have equal digests.
