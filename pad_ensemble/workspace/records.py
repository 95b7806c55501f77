"""What a workspace stores as JSON. Changing any of it calls for a new format version and a migration."""

from typing import Any, Literal

from pydantic import Field

from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.settings import Settings
from pad_ensemble.imaging.views import SCORING_VERSION, Levels
from pad_ensemble.inference.quality import Ranges
from pad_ensemble.metrics import Metric

FORMAT_VERSION = 2
FITTING_SPLITS = ("train", "val")


class Split(Settings):
    name: str
    folder: Digest
    samples: int
    live: int
    attack: int
    subjects: int
    # None at all where the split is known only from imported scores.
    modalities: tuple[str, ...] = ()
    # Whether it came with the whole data set, was added alone, or is a val that was cut from train.
    origin: Literal["source", "alone", "made"] = "alone"
    # Whether train has since been replaced by another data set's. It is then not used until it is prepared again.
    left_over: bool = False
    # Whether its faces are known by their boxes or as crops, and how many of the former have no box after all.
    framing: Literal["boxes", "cropped", "unstated"] = "unstated"
    faceless: int = 0
    # The context kept around its boxes, and whether most of its images reach beyond their box at all.
    margin: float = 0
    has_context: bool = False
    stored: bool = False
    unreadable: int = 0
    skipped: int = 0
    # Of samples.csv.
    checksum: Digest
    # Fingerprints of the ids in list order; and, whatever the order, of the ids, and of the ids with their pixels.
    order: Digest
    ids: Digest
    pixels: Digest
    # Of what members train on, and of that with the subjects and videos. Ids play no part where there are images.
    targets: Digest
    labels: Digest
    # Of the list and its files' sizes and dates: while it holds, nothing needs decoding again.
    stamp: str = ""

    @property
    def usable_margin(self) -> float:
        return self.margin if self.has_context else 0

    @property
    def is_labelled(self) -> bool:
        return self.live + self.attack == self.samples


class Dataset(Settings):
    layout: str = ""
    metric: Metric = Field(default_factory=Metric)
    splits: dict[str, Split] = Field(default_factory=dict)

    @property
    def test_splits(self) -> list[str]:
        return [name for name, split in self.splits.items() if name not in FITTING_SPLITS and not split.left_over]

    @property
    def training_data(self) -> str:
        """The fingerprint of all that a trained member depends on."""
        fitting = [self.splits[name] for name in FITTING_SPLITS if name in self.splits]
        return fingerprint([split.targets for split in fitting])


class Training(Settings):
    """How a member was made."""

    recipe: dict[str, Any]
    schedule: str
    seed: int
    # The fingerprints of train and val, of the weights it started from, and of the fusion that taught it.
    data: Digest
    started_from: Digest | None = None
    teacher: Digest | None = None
    # The margin that train could supply, which may be less than the recipe asks for.
    margin: float
    heads: dict[str, int]
    levels: dict[str, Levels]
    # How the faces of train were captured, from which the limits of the quality check follow.
    quality: Ranges = Field(default_factory=dict)
    # Of the weights' file, and the version of scoring that it was trained under.
    checksum: Digest
    scoring: int
    parameters: int
    flops_per_view: int
    device: str
    precision: str
    seconds: float
    best_step: int
    history: list[dict[str, float]]
    val_auc: float


class MemberRecord(Settings):
    name: str
    # Of the weights and views of a trained member, and of the val scores of an imported one.
    fingerprint: Digest
    scale: Literal["probability", "raw"] = "probability"
    training: Training | None = None
    # For each split that scores were imported for, their fingerprint.
    imported: dict[str, Digest] = Field(default_factory=dict)
    # What a high score meant in the files that they came from.
    higher: Literal["attack", "live"] | None = None

    @property
    def scoring_fingerprint(self) -> str:
        """Of all that makes its scores what they are. The same weights give others under another version of scoring."""
        if self.training is None or self.training.scoring == SCORING_VERSION:
            return self.fingerprint
        return fingerprint(self.fingerprint, SCORING_VERSION)


class FusionMetrics(Settings):
    fitted: float
    out_of_fold: float | None
    best_member: str
    best_member_figure: float
    plain_mean: float


class FusionRecord(Settings):
    name: str
    recipe: dict[str, Any]
    metric: Metric
    seed: int
    # The fingerprints of the members and of val's labels that it was fitted on.
    members: dict[str, Digest]
    val: Digest
    figures: FusionMetrics
    # Val's EER threshold.
    threshold: float
    fitted: dict[str, Any]


class Root(Settings, extra="ignore"):
    format: int
    current_fusion: str | None = None
