"""What a workspace stores as JSON. Changing any of it calls for a new format version and a migration."""

from typing import Annotated, Any, Literal

from pydantic import Field

from pad_ensemble.fingerprints import fingerprint
from pad_ensemble.metrics import Metric
from pad_ensemble.settings import Settings
from pad_ensemble.views.settings import Levels

FORMAT_VERSION = 1
FITTING_SPLITS = ("train", "val")
# Digests become file names, so nothing else may pass for one.
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Split(Settings):
    name: str
    folder: Digest
    samples: int
    live: int
    attack: int
    subjects: int
    # None at all where the split is known only from imported scores.
    planes: tuple[str, ...] = ()
    # Whether it came with the whole data set, was added alone, or is a val that was cut from train.
    origin: Literal["source", "alone", "made"] = "alone"
    # The context kept around its boxes, and whether most of its images reach beyond their box at all.
    margin: float = 0
    has_context: bool = False
    stored: bool = False
    unreadable: int = 0
    skipped: int = 0
    # Fingerprints of the ids in list order, and, whatever the order, of the ids, the pixels and the labels.
    order: Digest
    ids: Digest
    pixels: Digest
    labels: Digest
    # Of the labels that members train on, which subjects and videos are not.
    targets: Digest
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
        return [name for name in self.splits if name not in FITTING_SPLITS]

    @property
    def training_data(self) -> str:
        """The fingerprint of all that a trained member depends on."""
        fitting = [self.splits[name] for name in FITTING_SPLITS if name in self.splits]
        return fingerprint([(split.pixels, split.targets) for split in fitting])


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


class ValFigures(Settings):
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
    figures: ValFigures
    # Val's EER threshold.
    threshold: float
    fitted: dict[str, Any]


class Root(Settings, extra="ignore"):
    format: int
    current_fusion: str | None = None
