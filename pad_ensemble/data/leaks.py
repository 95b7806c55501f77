"""The leak check: what splits share, and what gives the label away without a look at the pixels.

It reads manifests. Those of splits with images also have each image's `height`, `width` and pixel `digest`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from PIL.JpegImagePlugin import JpegImageFile

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import first_few
from pad_ensemble.data.groups import group_codes, plain_names
from pad_ensemble.data.manifest import attack_flags, column

Verdict = Literal["leak", "clear", "unknown"]

# For each thing that two splits can share: its column, and the fix.
SHARED = {
    "subjects": ("subject", "Keep each person in one split, or rename them if they are different people."),
    "videos": ("video", "Keep each video in one split, or rename them if they are different videos."),
    "images": ("digest", "Remove the copies from one of the splits."),
}
FEWEST_PER_LABEL = 8
FOLDS = 10
# A shortcut must be right this often to matter, and this many standard errors above chance to be believed.
ACCURACY_THAT_MATTERS, ERRORS_ABOVE_CHANCE = 0.65, 3.3
# A few subjects cannot give that much evidence, so one that is next to never wrong is believed on less.
FLAWLESS, ERRORS_IF_FLAWLESS = 0.98, 2.4
# A size that this share of the images have, and this many at least, is told apart from its neighbours.
COMMON_SHARE, COMMON_COUNT = 0.05, 5


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    finding: str


@dataclass(frozen=True)
class _Shortcut:
    """Something other than the pixels, which sorts images into classes. Class -1 holds those it cannot sort."""

    name: str
    classes: Callable[[pd.DataFrame], Codes]
    rows_per_label: int
    fix: str


def find_leaks(splits: Mapping[str, pd.DataFrame], fitted_on: Sequence[str]) -> list[Check]:
    """Every check with its outcome. Splits that nothing is fitted on may overlap, as a data set's protocols do."""
    pairs = [pair for pair in combinations(splits, 2) if set(pair) & set(fitted_on)]
    shortcuts = (
        _Shortcut("Image size", _size_classes, 5000, "Crop and scale both classes alike."),
        _Shortcut("File type", _suffix_classes, 5000, "Save both classes in one format, from the originals."),
        _Shortcut("JPEG quality", _jpeg_classes, 100, "Compress both classes alike, from the originals."),
    )
    return [*find_shared(splits, pairs), *(_tried(shortcut, splits) for shortcut in shortcuts)]


def find_shared(splits: Mapping[str, pd.DataFrame], pairs: Sequence[tuple[str, str]]) -> list[Check]:
    """What the second split of each pair has in common with the first."""
    return [check for what in SHARED for check in _shared(what, splits, pairs)]


def _shared(what: str, splits: Mapping[str, pd.DataFrame], pairs: Sequence[tuple[str, str]]) -> list[Check]:
    key, name = SHARED[what][0], f"Shared {what}"
    known = {split: samples[key][samples[key] != ""] for split, samples in splits.items() if key in samples}
    compared = [pair for pair in pairs if all(len(known.get(split, ())) for split in pair)]
    if what == "videos" and not known:
        return []
    if not compared:
        return [Check(name, "unknown", f"There are no two splits with {what} to compare.")]
    findings = [_in_common(what, splits[second], first, second, known) for first, second in compared]
    if leaks := [Check(name, "leak", finding) for finding in findings if finding]:
        return leaks
    names = list(dict.fromkeys(split for pair in compared for split in pair))
    if what == "subjects" and (nameless := sum(len(splits[split]) - len(known[split]) for split in names)):
        return [
            Check(name, "unknown", f"None are named in {first_few(names)}, but {nameless:,} samples have no subject.")
        ]
    return [Check(name, "clear", f"None among {first_few(names)}.")]


def _in_common(what: str, samples: pd.DataFrame, first: str, second: str, known: Mapping[str, pd.Series]) -> str | None:
    theirs, ours = known[first].drop_duplicates(), known[second]
    # Spreadsheets respell subjects. The name of a video is a file's, which `1` and `01` do tell apart.
    same = plain_names if what == "subjects" else pd.Series
    shared = ours[same(ours).isin(same(theirs))]
    if shared.empty:
        return None
    count = f"{len(shared):,} of the {len(samples):,} samples of {second}"
    if what == "images":
        fact = f"{count} have the very pixels of one in {first}: {first_few(samples['id'][shared.index], 3)}"
    else:
        fact = f"{count} are of {what} that {first} has too: {first_few(shared.unique())}"
        if len(respelt := theirs[same(theirs).isin(same(shared)) & ~theirs.isin(shared)]):
            fact += f" (spelt {first_few(respelt)} there)"
    return f"{fact}. That can flatter the figures of {second}. {SHARED[what][1]}"


def _tried(shortcut: _Shortcut, splits: Mapping[str, pd.DataFrame]) -> Check:
    """Each split is judged alone: a shortcut that holds in train and fails in test is the most harmful kind."""
    outcomes, varies = {}, False
    for split, samples in splits.items():
        rows = balanced(samples, shortcut.rows_per_label)
        if rows.empty or "digest" not in rows:
            continue
        classes = shortcut.classes(rows)
        rows = balanced(rows.assign(kind=classes)[classes >= 0], len(rows))
        if len(rows) >= 2 * FEWEST_PER_LABEL and (outcome := _held_out_guesses(rows, rows["kind"].to_numpy())):
            outcomes[split], varies = outcome, varies or rows["kind"].nunique() > 1
    name = shortcut.name
    if not outcomes:
        return Check(name, "unknown", "No split has enough labelled files of this kind, of two or more subjects.")
    if not varies:
        return Check(name, "clear", f"It does not vary in the images drawn from {first_few(outcomes)}.")
    verdicts = {split: _verdict(*outcome) for split, outcome in outcomes.items()}
    shares = first_few(f"{accuracy:.0%} in {split}" for split, (accuracy, _) in outcomes.items())
    fact = f"Held-out images that it labels rightly: {shares}. Chance is 50%."
    if leaking := [split for split, verdict in verdicts.items() if verdict == "leak"]:
        harm = "Members may learn its traces in place of the attack."
        return Check(
            name, "leak", f"{name} alone predicts the label in {first_few(leaking)}. {fact} {harm} {shortcut.fix}"
        )
    if "unknown" in verdicts.values():
        return Check(name, "unknown", f"{fact} With so few subjects or images, that may be luck.")
    return Check(name, "clear", fact)


def balanced(samples: pd.DataFrame, most_per_label: int) -> pd.DataFrame:
    """As many live as attack rows, so that chance is 50%."""
    by_label = [np.flatnonzero(column(samples, "label") == label) for label in ("live", "attack")]
    count, rng = min(most_per_label, *map(len, by_label)), np.random.default_rng(0)
    return samples.iloc[np.concatenate([rng.choice(rows, count, replace=False) for rows in by_label])]


def _held_out_guesses(rows: pd.DataFrame, classes: Codes) -> tuple[float, float] | None:
    """Guesses each row's label from its class among other subjects.

    Returns the accuracy and its standard errors above chance, or None where no subject can be held out.
    """
    groups, is_attack = group_codes(rows), attack_flags(rows)
    if not np.ptp(groups):
        return None
    folds = groups % FOLDS
    counts = np.zeros((FOLDS, classes.max() + 1, 2))
    np.add.at(counts, (folds, classes, is_attack.astype(int)), 1)
    elsewhere = counts.sum(axis=0) - counts
    live, attack = (elsewhere / elsewhere.sum(axis=1, keepdims=True).clip(min=1))[folds, classes].T
    # 1 for a right guess, -1 for a wrong one and 0 for a tie.
    marks = np.sign(np.where(is_attack, attack - live, live - attack))
    # One subject's frames of one label may all be alike, so together they count as one toss of a coin.
    tosses = np.bincount(2 * groups + is_attack, weights=marks)
    return (1 + marks.mean()) / 2, tosses.sum() / max(float(np.linalg.norm(tosses)), 1)


def _verdict(accuracy: float, errors_above_chance: float) -> Verdict:
    if accuracy < ACCURACY_THAT_MATTERS:
        return "clear"
    needed = ERRORS_IF_FLAWLESS if accuracy >= FLAWLESS else ERRORS_ABOVE_CHANCE
    return "leak" if errors_above_chance >= needed else "unknown"


def _size_classes(rows: pd.DataFrame) -> Codes:
    """A class for each common size. The others fall in bands of area and shape, more as there are more rows."""

    def bands(values: Floats, count: int) -> Codes:
        return np.searchsorted(np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]), values)

    height, width = rows["height"].to_numpy(), rows["width"].to_numpy()
    count = 2 * int(np.clip(np.sqrt(len(rows)) / 6, 1, 5))
    _, sizes, images = np.unique(height * (width.max() + 1) + width, return_inverse=True, return_counts=True)
    banded = bands(height * width, count) * count + bands(height / width, count // 2)
    return np.where(images[sizes] >= max(COMMON_SHARE * len(rows), COMMON_COUNT), count**2 + sizes, banded)


def _suffix_classes(rows: pd.DataFrame) -> Codes:
    suffixes = [path.rpartition(".")[2].lower().replace("jpeg", "jpg") for path in rows["path"].tolist()]
    return np.unique(suffixes, return_inverse=True)[1]


def _jpeg_classes(rows: pd.DataFrame) -> Codes:
    return pd.factorize(pd.Series([_jpeg_tables(path) for path in rows["path"].tolist()]))[0]


def _jpeg_tables(path: str) -> str | None:
    """The quantisation tables, which an encoder and its quality setting leave in the header."""
    try:
        with JpegImageFile(path) as image:
            return str(image.quantization)
    except OSError, ValueError, SyntaxError:  # Pillow says SyntaxError of a file that is not a JPEG.
        return None
