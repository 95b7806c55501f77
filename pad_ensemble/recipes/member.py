"""A member's recipe: network, views, losses, score head and schedule."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, model_validator

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.roles import Balance
from pad_ensemble.core.settings import Settings
from pad_ensemble.imaging.views import Views
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import find_recipe, flattened, is_recipe_file, merged, read_recipe

ScheduleName = Literal["full", "short"]
Mix = Literal["vh-mixup", "mixed-concat", "random-square", "random-interval"]
SimulatedAttack = Literal["moire", "recolour", "self-blend", "halftone", "reflection"]
TIMM_PREFIX = "timm:"
# `timm:NAME` and `module:callable` borrow the rest of their recipe from this member.
TEMPLATE = "resnet18"
# Classes of these libraries only change images, so naming one takes no trust.
LIBRARY_TRANSFORM = re.compile(r"(albumentations|torchvision\.transforms(\.v2)?):[A-Z]\w*")


class Part(Settings):
    """A table whose further keys are the keyword arguments of what it names, and are checked when that is built."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Network(Part):
    # One of ours, `timm:NAME` or `module:callable`. A timm model also takes `stages`, to keep only its first 1 to 4.
    name: str
    # Scales all channels. Of timm's models, only ResNets and the network `transformer` take it.
    width: float = Field(default=1, gt=0, le=8)
    pretrained: bool = False
    # A file to take the pretrained weights from, in place of a download.
    weights: str | None = None
    # Whether each view is brought to one brightness before the network sees it.
    even_exposure: bool = False
    # Further outputs and their least sizes. A head of classes grows to fit the labels in train.
    heads: dict[str, int] = Field(default_factory=dict)

    @property
    def is_users_code(self) -> bool:
        return ":" in self.name and not self.name.startswith(TIMM_PREFIX)


class Transform(Part):
    """An augmentation as `module:callable`: the user's own, or a class of albumentations or torchvision."""

    name: str = Field(pattern=":")


class Augment(Settings):
    """Strengths are the largest change either way; 0 is off."""

    flip: bool = True
    rotate_degrees: float = Field(default=0, ge=0, le=180)
    zoom: float = Field(default=0, ge=0, lt=1)
    shift: float = Field(default=0, ge=0, lt=1)
    # From here to `junk_chance`, only colour images are changed.
    brightness: float = Field(default=0, ge=0)
    contrast: float = Field(default=0, ge=0)
    saturation: float = Field(default=0, ge=0)
    colour_cast: float = Field(default=0, ge=0)
    gamma: float = Field(default=0, ge=0)
    noise: float = Field(default=0, ge=0)
    blur_chance: float = Field(default=0, ge=0, le=1)
    # The share of views that are dimmed, over-exposed or compressed, and of attacks that give way to noise.
    degrade_chance: float = Field(default=0, ge=0, le=1)
    junk_chance: float = Field(default=0, ge=0, le=1)
    cutout_chance: float = Field(default=0, ge=0, le=1)
    # Labels are mixed by area, and target maps get the same geometry. Losses that need hard labels refuse this.
    mix: tuple[Mix, ...] = ()
    mix_chance: float = Field(default=0.5, ge=0, le=1)
    transforms: tuple[Transform, ...] = ()
    # For each kind of attack, the share of live views that are made into one.
    simulate: dict[SimulatedAttack, NonNegativeFloat] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _leaves_live_views(self) -> Self:
        if sum(self.simulate.values()) >= 1:
            raise ValueError("the shares of simulate must add up to less than 1, or no live view is left")
        return self


class LossTerm(Part):
    # `cross-entropy`, `attributes`, `map`, `cue-regression`, `cue-size`, `triplet`, `contrastive`, `arcface`, `centre`
    # or `module:callable`.
    kind: str
    # 0 leaves the term out.
    weight: float = Field(default=1, ge=0)


class Score(Settings):
    kind: Literal["classes", "live-map", "cue"] = "classes"
    # The output of the network that it reads.
    output: str = "label"


class Schedule(Settings):
    # Where `steps` is set it is the length, whatever the size of train.
    epochs: float | None = Field(default=None, gt=0)
    steps: int | None = Field(default=None, ge=1)
    batch_size: int = Field(ge=2)
    # Batches are half live and half attack. With "domain", each half comes from its domains in equal parts.
    balance: Balance = "class"
    # Split each batch into this many passes, to save memory.
    accumulate: int = Field(default=1, ge=1)
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    # The share of the steps over which the rate rises.
    warmup: float = Field(default=0.05, ge=0, lt=1)
    # Cosine decays; more than one gives warm restarts.
    cycles: int = Field(default=1, ge=1)
    clip_gradient: float | None = Field(default=None, gt=0)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    # With "auto", torch.compile is used for long runs on a GPU.
    compile: bool | Literal["auto"] = "auto"
    # Val is measured after each epoch, or this many times in all, on at most these many samples and patches a side.
    validations: int | None = Field(default=None, ge=1)
    val_samples: int = Field(default=20_000, ge=4)
    val_grid: int = Field(default=2, ge=1)
    checkpoint_seconds: float = Field(default=120, ge=0)

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.epochs is None and self.steps is None:
            raise ValueError("give either epochs or steps")
        return self


class MemberRecipe(Settings):
    description: str = ""
    # A probe leaves its network as it is, and fits a linear head on the features.
    kind: Literal["trained", "probe"] = "trained"
    network: Network
    views: Views
    augment: Augment = Field(default_factory=Augment)
    losses: dict[str, LossTerm] = Field(min_length=1)
    score: Score = Field(default_factory=Score)
    schedule: Schedule

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        if len(self.views.scales) > 1:
            raise ValueError("views.scales takes one number here. For several crops, train a member for each")
        in_use = [(term.kind, term.options) for term in self.losses.values() if term.weight]
        if self.kind == "probe" and in_use != [("cross-entropy", {})]:
            raise ValueError("a probe's features do not change, so its only loss is plain cross-entropy")
        if self.kind == "probe" and self.augment.mix:
            raise ValueError("a probe cannot use augment.mix, which would carry samples from one fold into another")
        return self

    @property
    def users_code(self) -> list[str]:
        """Each `module:callable` that training runs, and so must be trusted."""
        losses = [term.kind for term in self.losses.values() if ":" in term.kind and term.weight]
        transforms = [each.name for each in self.augment.transforms if not LIBRARY_TRANSFORM.fullmatch(each.name)]
        return [*([self.network.name] if self.network.is_users_code else []), *losses, *transforms]

    def changed(self, changes: Mapping[str, Any], origin: object) -> Self:
        values = self.model_dump(mode="json")
        if "schedule.epochs" in changes:
            values["schedule"] |= {"steps": None, "validations": None}
        return self.checked(merged(values, changes), origin)


def load_member_recipe(source: str | Path, schedule: ScheduleName = "full") -> MemberRecipe:
    """A built-in name, a TOML file, `timm:NAME` or `module:callable`. The `[short]` table is laid over the rest."""
    names_a_network = ":" in str(source) and not is_recipe_file(source)
    file = find_recipe("models", TEMPLATE if names_a_network else source)
    values = load_recipe("models", file)
    short = values.pop("short", {})
    if not isinstance(short, Mapping):
        raise PadError(f"{file}: short must be a table, as in [short.schedule].")
    if names_a_network:
        network = {"name": source, "pretrained": str(source).startswith(TIMM_PREFIX)}
        values |= {"description": f"{source} on resized faces", "network": network}
    recipes = {"full": MemberRecipe.checked(values, file), "short": MemberRecipe.checked(merged(values, short), file)}
    recipe = recipes[schedule]
    if names_a_network or "views.size" not in flattened(read_recipe(file)):
        return with_a_size_that_fits(recipe)
    return recipe


def with_a_size_that_fits(recipe: MemberRecipe) -> MemberRecipe:
    """For a size that was only inherited. A timm model gets its own where it takes no other, or none that small."""
    if not recipe.network.name.startswith(TIMM_PREFIX):
        return recipe
    import timm

    try:
        config = timm.get_pretrained_cfg(recipe.network.name.removeprefix(TIMM_PREFIX))
    except RuntimeError:  # An unknown name is reported, with the nearest known one, when the network is built.
        return recipe
    if config and (config.fixed_input_size or recipe.views.size < (config.min_input_size or (0,))[-1]):
        return recipe.changed({"views.size": config.input_size[-1]}, recipe.network.name)
    return recipe
