"""What a workspace stores as JSON. Changing any of it calls for a new format version and a migration."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, computed_field

from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.progress import percent
from pad_ensemble.core.roles import FITTING_ROLES, source_and_role
from pad_ensemble.core.settings import Settings
from pad_ensemble.core.wording import command, option
from pad_ensemble.data.notebook import Tabular, frame_of
from pad_ensemble.fusion import FittedFusion, FusionRecipe
from pad_ensemble.imaging.views import Levels
from pad_ensemble.inference.quality import Ranges
from pad_ensemble.metrics import Metric

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2


class Split(Settings):
    """The samples of one source that play one role."""

    name: str
    folder: Digest
    # A clip is one sample, and has a row for each of its frames.
    samples: int
    rows: int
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
    # How many of those are kept, and so get the score of the whole frame.
    scored_whole: int = 0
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
    # Of the whole images, which a member may look further into than the store holds.
    frames: Digest | None = None
    # Of what members train on, and of that with the subjects and videos. Ids play no part where there are images.
    targets: Digest
    labels: Digest

    @property
    def source(self) -> str:
        return source_and_role(self.name)[0]

    @property
    def role(self) -> str:
        return source_and_role(self.name)[1]

    def stores_less_than(self, margin: float) -> bool:
        return self.framing == "boxes" and self.margin < margin

    @property
    def is_labelled(self) -> bool:
        return self.live + self.attack == self.samples


class Dataset(Settings, Tabular):
    layout: str = ""
    metric: Metric = Field(default_factory=Metric)
    splits: dict[str, Split] = Field(default_factory=dict)
    # Where train's labels were 0 and 1: the name of their column, and the class of 1.
    class_of_one: dict[str, str] = Field(default_factory=dict)

    @property
    def in_use(self) -> dict[str, Split]:
        return {name: split for name, split in self.splits.items() if not split.left_over}

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(split.source for split in self.splits.values()))

    @property
    def test_splits(self) -> list[str]:
        """Their roles, each once however many sources have it."""
        return list(dict.fromkeys(split.role for split in self.in_use.values() if split.role not in FITTING_ROLES))

    def to_frame(self) -> pd.DataFrame:
        shown = {"name", "samples", "rows", "live", "attack", "subjects", "framing", "unreadable", "skipped"}
        return frame_of([split.model_dump(include=shown) for split in self.splits.values()], "name")

    def playing(self, roles: Collection[str], sources: Collection[str] = ()) -> list[Split]:
        """The splits in those roles, of those sources or else of all."""
        for source in sources:
            if source not in self.sources:
                raise PadError(
                    f"{unknown('source', source, self.sources)} Sources come from "
                    f"{command('prepare', option('add', 'NAME'))}."
                )
        chosen = [
            each for each in self.in_use.values() if each.role in roles and (not sources or each.source in sources)
        ]
        return sorted(chosen, key=lambda each: (self.sources.index(each.source), each.role))


class Training(Settings):
    """How one network was made."""

    # Of its weights and views.
    fingerprint: Digest
    recipe: dict[str, Any]
    # The recipe that was named, and the keys in which the one above differs from it. Format 1 did not record these.
    based_on: str | None = None
    changes: dict[str, Any] = Field(default_factory=dict)
    schedule: str
    seed: int
    # The fingerprints of the weights it started from, and of the fusion that taught it.
    started_from: Digest | None = None
    teacher: Digest | None = None
    # The margin that train could supply, which may be less than the recipe asks for.
    margin: float
    on_boxes: bool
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
    # On the rows that it held out. None where those are all of one class.
    val_auc: float | None = None


class FusionMetrics(Settings):
    fitted: float
    # Steadied, as `metrics.steady` does it, with its 95% interval by subject, video or sample. Format 1 has neither.
    out_of_fold: float | None
    interval: tuple[float, float] | None = None
    resampled: str | None = None
    best_member: str
    best_member_figure: float
    plain_mean: float
    # The other three figures, steadied too, so that they can stand beside it.
    steadied: dict[str, float] = Field(default_factory=dict)


class Fusion(Settings, Tabular):
    """A rule that was fitted on some members' held-out scores, and how well it did there."""

    name: str
    recipe: dict[str, Any]
    metric: Metric
    seed: int
    # The fingerprints of its members, and of the labels of each split that it was fitted on.
    versions: dict[str, Digest]
    fitted_on: dict[str, Digest]
    samples: int
    figures: FusionMetrics
    # The EER threshold of those samples.
    threshold: float
    fitted: FittedFusion

    # The rest is not stored. `fuse` tells these, of which the first counts the samples in each branch of the rule:
    branches: dict[str, int] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    leaks: list[str] = Field(default_factory=list)
    # `status` tells these:
    current: bool = False
    out_of_date: str | None = None

    NOT_STORED: ClassVar[set[str]] = {"branches", "notes", "leaks", "current", "out_of_date", "members", "weights"}

    @property
    def pinned_name(self) -> str:
        """Its name with a digest, which goes on meaning this fit once another has taken the name."""
        return (
            f"{self.name}@{fingerprint(self.model_dump(mode='json', include={'fitted', 'versions', 'threshold'}))[:6]}"
        )

    def to_frame(self) -> pd.DataFrame:
        return frame_of([{"name": name, "weight": weight} for name, weight in self.weights.items()], "name")

    def remarks(self) -> list[str]:
        fitted, out_of_fold = percent(self.figures.fitted), percent(self.figures.out_of_fold)
        return [f"{self.name}, {self.metric}: {fitted} as fitted, {out_of_fold} out of fold.", *self.notes, *self.leaks]

    @property
    def settings(self) -> FusionRecipe:
        return FusionRecipe.checked(self.recipe, f"Fusion {self.name}")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def members(self) -> list[str]:
        return list(self.fitted.members)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def weights(self) -> dict[str, float]:
        return self.fitted.weights()


class Root(Settings, extra="ignore"):
    format: int
    current_fusion: str | None = None
