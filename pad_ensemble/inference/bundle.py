"""A bundle: `bundle.json`, one ONNX graph for each network, and the held-out scores.

Each file but the first has its fingerprint in its name. So a new bundle's files lie beside the old one's until
`bundle.json` is replaced, and a crash leaves one bundle or the other.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import model_validator

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import file_name, read_record, remove, write_bytes, write_record
from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.settings import Settings
from pad_ensemble.core.wording import worded
from pad_ensemble.fusion import FittedFusion
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.inference.decisions import Cutoff
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.runtime import onnx_scorer
from pad_ensemble.inference.scoring import Scorer

BUNDLE_FORMAT = 2
RECORD = "bundle.json"
REPAIR = "Copy the whole bundle again, or export again."
# What an export that was killed may have left, drafts included.
LEFTOVER = re.compile(r".+\.[0-9a-f]{16}\.(onnx|safetensors)|\.[0-9a-f]{8}\.bundle\.json")


class _Heading(Settings, extra="ignore"):
    """The part that no format will change."""

    kind: Literal["pad-ensemble bundle"]
    format: int


class BundledMember(MemberFacts):
    precision: Literal["fp32", "int8"]
    graph: Digest

    @property
    def file(self) -> str:
        return f"{file_name('member', self.name)}.{self.graph}.onnx"


class Bundle(_Heading, extra="forbid"):
    # A member with folds has an entry for each copy.
    members: tuple[BundledMember, ...]
    fusion: FittedFusion
    val: Digest
    # What a predictor uses unless it is told otherwise.
    operating_point: OperatingPoint
    threshold: float
    cascade: bool
    # The version of scoring that cut the views of val.
    scoring: int = 1
    # Scores in this range are `uncertain`, unless another threshold is chosen.
    doubtful: tuple[float, float] | None = None
    # YuNet's weights. A bundle that has them takes images for whole frames, unless it is told otherwise.
    detector: Digest | None = None

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if tuple(dict.fromkeys(member.name for member in self.members)) != self.fusion.members:
            raise ValueError("the members are not those of the fusion")
        return self

    @property
    def val_file(self) -> str:
        return f"val.{self.val}.safetensors"

    @property
    def detector_file(self) -> str | None:
        return self.detector and f"yunet.{self.detector}.onnx"

    @property
    def digests(self) -> dict[str, str]:
        """Of each file but the record."""
        detector = {self.detector_file: self.detector} if self.detector_file and self.detector else {}
        return {self.val_file: self.val} | {member.file: member.graph for member in self.members} | detector

    @property
    def files(self) -> set[str]:
        return set(self.digests)

    @property
    def cutoff(self) -> Cutoff:
        return Cutoff(self.threshold, self.doubtful)


def is_bundle(folder: Path) -> bool:
    return (folder / RECORD).exists()


def is_whole(folder: Path) -> bool:
    with suppress(PadError):
        return all(_content(folder, name, digest) for name, digest in bundle_record(folder).digests.items())
    return False


def read_bundle(folder: Path) -> tuple[Bundle, Ensemble]:
    bundle = bundle_record(folder)
    if bundle.scoring != SCORING_VERSION:
        raise PadError(f"The bundle {folder} is from a release that scores faces otherwise. Export it again.")
    members, graphs = list({each.name: each for each in bundle.members}.values()), graphs_of(folder, bundle)
    scorers = [
        Scorer.mean_of([onnx_scorer(each.name, graph, each.views) for graph in graphs[each.name]]) for each in members
    ]
    try:
        val = safetensors.numpy.load(_content(folder, bundle.val_file, bundle.val))
        return bundle, Ensemble(bundle.fusion, members, scorers, val["scores"], val["is_attack"])
    except safetensors.SafetensorError, KeyError:
        raise PadError(f"{folder / bundle.val_file} does not hold the scores of val. Export again.") from None


def detector_of(folder: Path, bundle: Bundle) -> Path | None:
    if not (name := bundle.detector_file):
        return None
    _content(folder, name, bundle.digests[name])
    return folder / name


def graphs_of(folder: Path, bundle: Bundle) -> dict[str, list[bytes]]:
    graphs: dict[str, list[bytes]] = {name: [] for name in bundle.fusion.members}
    for member in bundle.members:
        graphs[member.name].append(_content(folder, member.file, member.graph))
    return graphs


def replaceable_files(folder: Path) -> set[str]:
    """The files of the bundle that is in the folder now. A folder that holds something else is refused."""
    if is_bundle(folder):
        try:
            return bundle_record(folder).files
        except PadError as problem:
            raise PadError(f"{problem} Nothing there is changed; export to another folder.") from None
    if folder.is_file():
        raise PadError(f"{folder} is a file. Give a folder for the bundle.")
    if others := [entry.name for entry in sorted(folder.glob("*")) if not LEFTOVER.fullmatch(entry.name)]:
        raise PadError(f"{folder} is not a bundle, and holds {first_few(others, 3)}. Export to a new or empty folder.")
    return set()


def write_bundle(
    folder: Path,
    ensemble: Ensemble,
    graphs: Mapping[str, Sequence[bytes]],
    in_int8: Sequence[str],
    operating_point: OperatingPoint,
    cascade: bool,
    doubtful: tuple[float, float] | None = None,
    detector: bytes | None = None,
) -> Bundle:
    val = safetensors.numpy.save(
        {
            "scores": np.ascontiguousarray(ensemble.val[ensemble.counted]),
            "is_attack": ensemble.val_is_attack[ensemble.counted],
        }
    )
    members = [
        BundledMember(
            **dict(member),
            precision="int8" if member.name in in_int8 else "fp32",
            graph=fingerprint(graph),
        )
        for member in ensemble.members
        for graph in graphs[member.name]
    ]
    bundle = Bundle(
        kind="pad-ensemble bundle",
        format=BUNDLE_FORMAT,
        members=tuple(members),
        fusion=ensemble.fusion,
        val=fingerprint(val),
        operating_point=operating_point,
        threshold=ensemble.threshold_at(operating_point),
        cascade=cascade,
        scoring=SCORING_VERSION,
        doubtful=doubtful,
        detector=fingerprint(detector) if detector else None,
    )
    contents = [val, *(graph for each in graphs.values() for graph in each), *([detector] if detector else [])]
    _store(folder, bundle, contents)
    return bundle


def copy_bundle(source: Path, bundle: Bundle, folder: Path) -> None:
    """`bundle` is the record to write, whose files lie in `source`. That may be `folder` itself."""
    _store(folder, bundle, [_content(source, name, digest) for name, digest in bundle.digests.items()])


def _store(folder: Path, bundle: Bundle, contents: Sequence[bytes]) -> None:
    old_files, by_digest = replaceable_files(folder), {fingerprint(content): content for content in contents}
    try:
        for name, digest in bundle.digests.items():
            write_bytes(folder / name, by_digest[digest])
        write_record(folder / RECORD, bundle)
    finally:
        # Whichever bundle the record now describes, the other's files go.
        remove(folder / name for name in (old_files | bundle.files) - replaceable_files(folder))


def bundle_record(folder: Path) -> Bundle:
    if not is_bundle(folder):
        raise PadError(
            f"{folder} is not a bundle: it has no {RECORD}. Make one with: "
            f"{worded('pad-ensemble export --out DIR', 'pad_ensemble.export(workspace, DIR)')}"
        )
    if (version := read_record(folder / RECORD, _Heading, REPAIR).format) > BUNDLE_FORMAT:
        raise PadError(
            f"The bundle {folder} has format {version}, and this release of pad-ensemble reads up to {BUNDLE_FORMAT}. "
            "Upgrade pad-ensemble to open it."
        )
    return read_record(folder / RECORD, Bundle, REPAIR)


def _content(folder: Path, name: str, digest: str) -> bytes:
    file = folder / name
    if file.resolve().parent != folder.resolve():
        raise PadError(f"{file} is a link that leads out of the bundle. Put the file itself in its place.")
    if not file.is_file() or fingerprint(content := file.read_bytes()) != digest:
        raise PadError(f"{file} is missing or damaged. {REPAIR}")
    return content
