"""The one interface of members. A member is its record, as stored in `member.json`, with what it can do."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.plugins import load_plugin
from pad_ensemble.core.roles import VAL, source_and_role
from pad_ensemble.core.settings import Settings
from pad_ensemble.data.notebook import paragraphs
from pad_ensemble.fusion import Scale
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.metrics.videos import Pooling
from pad_ensemble.recipes.member import MemberRecipe
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.member_folders import MemberFolder
from pad_ensemble.workspace.records import Dataset, Split, Training

if TYPE_CHECKING:
    import torch

    from pad_ensemble.inference.scoring import Scorer
    from pad_ensemble.workspace.selections import Selection

KINDS_PACKAGE = "pad_ensemble.members.kinds"


class Member(Settings):
    """A kind that scores images overrides `facts` and `scorers`. All else has a default."""

    # The name of its module in `kinds`, with hyphens.
    kind: str
    name: str
    # Of all that makes it what it is.
    fingerprint: Digest
    scale: Scale = "probability"
    # The splits that it learnt from or was chosen on, each with the fingerprint that its targets had then.
    data: dict[str, Digest] = Field(default_factory=dict)
    # How the scores of a clip's frames become one.
    pooling: Pooling = "mean"

    # The command that makes this kind, where that is not `add-member`.
    made_by: ClassVar[str | None] = None

    @classmethod
    def create(cls, workspace: Workspace, settings: Mapping[str, Any]) -> Self:
        """For `add-member`. `settings` are `kind`, `name` and the other keys of its recipe."""
        if cls.made_by:
            raise PadError(f"A member of the kind {settings['kind']} comes from {cls.made_by}.")
        draft = cls.checked({**settings, "fingerprint": fingerprint()}, f"The settings of {settings['name']}")
        return draft.model_copy(update={"fingerprint": fingerprint(draft.model_dump(mode="json", exclude={"name"}))})

    def install(self, workspace: Workspace) -> None:
        """For `add-member`: puts what it needs into its folder. `files` names those."""

    # What it can score, and how.

    def facts(self) -> MemberFacts | None:
        """The views, framing and quality of image that it knows. None if it cannot look at images."""
        return None

    def scorers(self, workspace: Workspace, device: torch.device) -> list[Scorer]:
        """One for each of its copies. A new sample gets their mean logit."""
        raise PadError(f"{self.name} is {self.origin}, and has no network to run.")

    def graphs(self, workspace: Workspace) -> list[bytes]:
        """Its scorers as ONNX graphs."""
        raise PadError(f"{self.name} is {self.origin}, and cannot be exported. Fuse without it, then export.")

    def copy_of_rows(self, workspace: Workspace, split: Split) -> Codes | None:
        """Where only one of its copies may score each row of a split, which one."""
        return None

    def logits_at_hand(self, workspace: Workspace, split: Split, device: torch.device) -> Floats | None:
        """rows x copies, where it has a shorter way to them than running its scorers."""
        return None

    @classmethod
    def merged(cls, copies: Sequence[Self]) -> Sequence[Member]:
        """Members whose scorers do the work of these copies. Copies that share an encoder become one."""
        return copies

    def looks_beyond_store(self, split: Split) -> bool:
        facts = self.facts()
        return facts is not None and split.stores_less_than(facts.views.margin)

    # What it has seen.

    @property
    def sources(self) -> set[str]:
        return {source_and_role(name)[0] for name in self.data}

    def seen(self, folder: MemberFolder) -> Codes:
        """The digests of the images that it has trained on."""
        return np.concatenate([np.empty(0, dtype=np.int64), *map(folder.seen, self.trainings)])

    def held_out(self, dataset: Dataset) -> list[str]:
        """The splits that it scores without having trained on them, and so that fusions may be fitted on."""
        return [split.name for split in dataset.playing([VAL])]

    def leaks(self, workspace: Workspace, selection: Selection) -> list[str]:
        """What flatters its scores there, beyond the samples and people that two splits share."""
        return []

    def is_stale(self, dataset: Dataset) -> bool:
        now = dataset.in_use
        return any(name not in now or now[name].targets != targets for name, targets in self.data.items())

    # What is stored of it.

    def version(self, fitted_on: Collection[str]) -> str:
        """Fusions that were fitted on those splits hold while this does."""
        if all(training.scoring == SCORING_VERSION for training in self.trainings):
            return self.fingerprint
        return fingerprint(self.fingerprint, SCORING_VERSION)

    def scores_made_by(self, split: Split) -> str | None:
        """Its cached scores of a split hold while this does."""
        return self.version([split.name])

    def files(self, folder: MemberFolder) -> list[Path]:
        """What to keep in its folder, beside its record and its scores."""
        return [folder.file(what, each.fingerprint) for each in self.trainings for what in ("weights", "seen")]

    # What is told of it.

    @property
    def trainings(self) -> list[Training]:
        """One for each network that was trained here."""
        return []

    @property
    def origin(self) -> str:
        return self.kind

    @property
    def held_out_auc(self) -> float | None:
        return None

    def describe(self) -> str:
        return self.origin

    def _repr_html_(self) -> str:
        return paragraphs([f"{self.name}: {self.describe()}"])


def stored_recipe(member: Member) -> MemberRecipe:
    return MemberRecipe.checked(member.trainings[0].recipe, f"The stored recipe of {member.name}")


def find_kind(name: str) -> type[Member]:
    return load_plugin(KINDS_PACKAGE, "kind of member", name).KIND
