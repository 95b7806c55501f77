"""Loading a trained member from a workspace, and checking that a split can give it what it needs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.imaging.views import Levels, Views
from pad_ensemble.inference.quality import Limits, limits_of
from pad_ensemble.recipes.member import MemberRecipe, Network
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import MemberRecord, Split, Training

if TYPE_CHECKING:
    from pad_ensemble.nn.classifier import Classifier
    from pad_ensemble.training.classifiers import Weights


def training_of(record: MemberRecord) -> Training:
    if record.training is None:
        raise PadError(f"{record.name} was imported as scores, so it has no network to run.")
    return record.training


def recipe_of(record: MemberRecord) -> MemberRecipe:
    return MemberRecipe.checked(training_of(record).recipe, f"The stored recipe of {record.name}")


def views_of(record: MemberRecord) -> Views:
    """The views that the member really trained on."""
    return recipe_of(record).views.model_copy(update={"margin": training_of(record).margin})


def quality_limits(record: MemberRecord) -> Limits:
    return limits_of(training_of(record).quality, sees_colour="rgb" in views_of(record).planes)


def require_trust(workspace: Workspace, network: Network, what: str) -> None:
    if network.is_users_code and not (workspace.trust_code or network.name in workspace.trusted_networks):
        raise PadError(f"{what} runs the code {network.name}. If you trust that, add --trust-code.")


def load_member(workspace: Workspace, record: MemberRecord) -> "Classifier":
    from pad_ensemble.training.classifiers import build_classifier

    recipe, training = recipe_of(record), training_of(record)
    require_trust(workspace, recipe.network, f"Member {record.name}")
    weights = read_weights(workspace.members.files(record).weights(), f"The weights of {record.name}")
    return build_classifier(recipe, training.heads, training.levels, weights).eval()


def read_weights(content: bytes, origin: object) -> "Weights":
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        return load(content)
    except SafetensorError as error:
        raise PadError(f"{origin} cannot be read as safetensors: {error}") from None


def require_known_framing(member: str, train: Split, split: Split) -> None:
    if train.framing == "boxes" and split.framing == "unstated" and split.modalities:
        raise PadError(
            f"{member} trains on boxes, and {split.name} has none. Prepare it with --cropped if its images are face "
            "crops, or with --boxes FILE or --detect if they are whole frames, which would get wrong scores as they "
            "are."
        )


def require_modalities(workspace: Workspace, member: str, views: Views, split: Split) -> None:
    store, ids = workspace.splits.store(split), workspace.splits.samples(split)["id"]
    for modality in views.planes:
        if modality not in split.modalities:
            raise PadError(
                f"{member} needs {modality} images, and {split.name} has none. List them in a column '{modality}'."
            )
        if (lacking := store.holds("rgb") & ~store.holds(modality)).any():
            raise PadError(
                f"{member} needs {modality} images, and these of {split.name} have none: {first_few(ids[lacking])}."
            )


def require_scorable(
    workspace: Workspace, member: str, views: Views, levels: Mapping[str, Levels], split: Split
) -> None:
    from pad_ensemble.training.levels import bit_depth

    require_modalities(workspace, member, views, split)
    require_known_framing(member, workspace.splits["train"], split)
    if split.usable_margin < views.margin:
        raise PadError(
            f"{member} trains with a margin of {views.margin:g} around the face, and {split.name} has "
            f"{split.usable_margin:g}. Prepare that split from whole frames, with boxes and as much --margin. For "
            "tight crops, train with --set views.margin=0."
        )
    for modality in views.planes:
        if (bits := bit_depth(workspace.splits.store(split), modality, split.name)) != levels[modality].bits:
            raise PadError(
                f"{member} trains on {levels[modality].bits}-bit {modality}, and that of {split.name} is {bits}-bit."
            )
