"""The check that needs no training: ready-made members and the detector, as a bundle in the user's cache."""

from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from pad_ensemble.core.files import remove
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.installs import not_installed
from pad_ensemble.core.progress import log
from pad_ensemble.core.weights import PUBLISHED, published_files
from pad_ensemble.fusion import FittedFusion
from pad_ensemble.fusion.normalisers import CalibratedLogit
from pad_ensemble.fusion.weights import MemberWeights
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.inference.bundle import BUNDLE_FORMAT, RECORD, is_whole, write_bundle
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.recipes.files import built_in
from pad_ensemble.recipes.ready_made import load_member_settings

# docs/accuracy.md says how these were chosen.
THRESHOLD, DOUBTFUL = 0.5, (0.17, 0.7)


def ready_bundle(non_commercial: bool = False) -> Path:
    """Its folder. It is built if it is not there, or not whole."""
    recipes = _recipes(non_commercial)
    key = fingerprint(recipes, THRESHOLD, DOUBTFUL, SCORING_VERSION, BUNDLE_FORMAT)
    folder = user_cache_path("pad-ensemble") / f"ready-{key}"
    if not is_whole(folder):
        try:
            _build(folder, recipes)
        except ModuleNotFoundError as error:
            raise not_installed(error) from None
    return folder


def _recipes(non_commercial: bool) -> dict[str, dict[str, Any]]:
    recipes = {name: load_member_settings(name) for name in built_in("pretrained")}
    return {name: each for name, each in recipes.items() if non_commercial or PUBLISHED[each["model"]].is_commercial}


def _build(folder: Path, recipes: dict[str, dict[str, Any]]) -> None:
    from pad_ensemble.members.kinds.ready_made import ReadyMade

    log.info(f"Building the ready-made check from {' and '.join(recipes)}, once, in {folder}")
    members = [
        ReadyMade.checked(each | {"name": name, "fingerprint": fingerprint()}, name) for name, each in recipes.items()
    ]
    graphs = {member.name: [member.build_graph()] for member in members}
    (detector,), names = published_files("yunet"), tuple(recipes)
    # The mean of the members' own logits. Its notes carry their licences into each copy of the bundle.
    fusion = FittedFusion(
        strategy="mean",
        members=names,
        notes=tuple(f"{member.name}: {PUBLISHED.get(member.model, member).licence}" for member in members),
        rule=MemberWeights.of(names, np.ones(len(names))),
        normalisers=dict.fromkeys(names, CalibratedLogit(scale="probability", centre=0, spread=1)),
    )
    ensemble = Ensemble(
        fusion, [member.facts() for member in members], [], np.empty((0, len(names))), np.empty(0, bool)
    )
    remove([folder / RECORD])  # A damaged one would be taken for someone else's.
    point = OperatingPoint(kind="threshold", value=THRESHOLD)
    write_bundle(folder, ensemble, graphs, (), point, False, DOUBTFUL, detector.read_bytes())
