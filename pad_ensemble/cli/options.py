"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from pad_ensemble.core.errors import PadError

WorkspaceFolder = Annotated[
    Path | None,
    Option(
        "--workspace", metavar="DIR", help="Where everything is kept. By default, $PAD_ENSEMBLE_WORKSPACE or pad-work."
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result on a CPU.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. By default, a CUDA GPU if there is one.")]
TrustCode = Annotated[
    bool,
    Option(
        "--trust-code",
        envvar="PAD_ENSEMBLE_TRUST_CODE",
        help="Let recipes and stored members run the module:callable they name.",
    ),
]
TestSplit = Annotated[
    str | None,
    Option("--split", metavar="NAME", help="NAME, SOURCE/NAME or held-out. By default, the only test split."),
]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the recipe.")]
MetricText = Annotated[
    str | None,
    Option("--metric", help="tpr@fpr=RATE, auc, eer, acer or acer-worst. By default, the fusion's or data set's."),
]
Positive = Annotated[Literal["attack", "live"] | None, Option(help="The class that TPR counts.")]
Folds = Annotated[
    int | None, Option(min=2, metavar="K", help="Train K copies, each without one fold of train and val.")
]
FoldBy = Annotated[
    Literal["subject", "video", "domain", "fold"] | None,
    Option("--by", help="What a fold holds whole. By default, the manifest's own folds, or else subjects."),
]
Data = Annotated[str | None, Option(metavar="A,B", help="The sources to train on. By default, all.")]
Devices = Annotated[str | None, Option(metavar="A,B", help="Train members and folds side by side, one per device.")]
Cropped = Annotated[bool, Option("--cropped", help="The images without a box are face crops.")]
LiveLabel = Annotated[
    str | None, Option(metavar="CODE", help="The code or name of the live class, such as 1. Other codes are attacks.")
]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="OURS=THEIRS", help="Name a column outright, as in label=target.")
]
Protocol = Annotated[str | None, Option(help="One of a known data set's protocols.")]
Epochs = Annotated[float | None, Option(help="Train for this many epochs, in place of the schedule's length.")]
Schedule = Annotated[Literal["short", "full"] | None, Option(help="By default, short on a CPU and full on a GPU.")]
NoPretrained = Annotated[bool, Option("--no-pretrained", help="Start backbones from random weights.")]
UnreadableScore = Annotated[
    float | None, Option(min=0, max=1, metavar="P", help="The probability of attack for an image that cannot be read.")
]
Weights = Annotated[Path | None, Option(metavar="FILE", help="The backbone's pretrained weights, if offline.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Leave out and list unreadable train and val images.")
]
Fusion = Annotated[str | None, Option(metavar="NAME", help="By default, the current fusion.")]
Detect = Annotated[bool, Option("--detect", help="Find the faces in whole frames.")]
DetectorName = Annotated[
    str | None, Option("--detector", help="Detect with yunet (the default), lbp, YuNet's file or a module:callable.")
]
Ready = Annotated[bool, Option("--ready", help="The check that needs no training, in place of the workspace.")]
NonCommercial = Annotated[
    bool, Option("--non-commercial", help="With --ready, add the members whose licence allows no commercial use.")
]
OperatingPoint = Annotated[
    str | None, Option(help="eer, apcer=RATE, bpcer=RATE or threshold=VALUE. By default, the bundle's, or eer.")
]
CASCADE = "Run cheap members first, and stop where the decision is clear."


def comma_separated(text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]


def named_columns(assignments: list[str] | None) -> dict[str, str]:
    pairs = [(ours.strip(), theirs.strip()) for ours, _, theirs in (each.partition("=") for each in assignments or [])]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
        raise PadError("--column takes OURS=THEIRS, as in label=target, once for each of ours.")
    return dict(pairs)


def chosen_detector(detect: bool, name: str | None) -> str | None:
    """Naming a detector implies --detect."""
    return name or ("yunet" if detect else None)
