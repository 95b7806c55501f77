"""From a manifest's labels to the targets that losses compare with."""

from collections.abc import Collection, Mapping
from copy import copy

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.manifest import CLASS_COLUMNS, attack_flags, column, has

UNKNOWN = -1
MAP_MODALITIES = ("depth_map", "reflection_map")


class Labels:
    """In every head of classes, live is class 0. With a `teacher`, its p_attack stands in for the label."""

    def __init__(
        self,
        samples: pd.DataFrame,
        least_heads: Mapping[str, int],
        teacher: Floats | None = None,
        domains: Codes | None = None,
    ) -> None:
        self.is_attack = attack_flags(samples)
        self.domains = np.zeros(len(samples), dtype=np.int64) if domains is None else domains
        self.domain_count = int(self.domains.max()) + 1
        self.p_attack = self.is_attack.astype(np.float64) if teacher is None else teacher
        self.heads = {"label": 2} | dict(least_heads)
        self.classes: dict[str, Codes] = {}
        for name in CLASS_COLUMNS:
            if name in self.heads and has(samples[self.is_attack], name):
                codes = pd.factorize(samples[name].where(self.is_attack & (samples[name] != "")), sort=True)[0]
                self.classes[name] = np.where(self.is_attack, np.where(codes < 0, UNKNOWN, codes + 1), 0)
                self.heads[name] = max(self.heads[name], int(codes.max()) + 2)
        self.available = {
            "label",
            "live_map",
            "domain_and_label",
            *self.classes,
            *(name for name in MAP_MODALITIES if has(samples, name)),
        }
        # Live samples with no depth map are left out of that loss, which is only bearable while most have one.
        has_depth = (column(samples, "depth_map") != "")[~self.is_attack].mean() >= 0.5
        self.live_map_modality = "depth_map" if has_depth else None
        if "attributes" in self.heads and has(samples, "attributes"):
            self.attributes, self.has_attributes = _attribute_bits(samples["attributes"])
            self.heads["attributes"] = self.attributes.shape[1]
            self.available.add("attributes")

    def of_rows(self, rows: Codes | slice) -> Labels:
        some = copy(self)
        some.is_attack, some.p_attack, some.domains = self.is_attack[rows], self.p_attack[rows], self.domains[rows]
        some.classes = {name: codes[rows] for name, codes in self.classes.items()}
        if "attributes" in self.available:
            some.attributes, some.has_attributes = self.attributes[rows], self.has_attributes[rows]
        return some

    def vectors(self, names: Collection[str], rows: Codes, simulated: Flags) -> dict[str, tuple[Floats, Flags]]:
        """The values of each target that is not a map, and which rows have it."""
        p_attack, all_known = np.where(simulated, 1, self.p_attack[rows]), np.ones(len(rows), dtype=bool)
        targets: dict[str, tuple[Floats, Flags]] = {}
        targets["label"] = (np.column_stack([1 - p_attack, p_attack]), all_known)
        if "domain_and_label" in names:
            groups = 2 * self.domains[rows] + (self.is_attack[rows] | simulated)
            targets["domain_and_label"] = (
                np.equal.outer(groups, np.arange(2 * self.domain_count)).astype(np.float64),
                all_known,
            )
        for name in self.classes.keys() & names:
            codes = self.classes[name][rows]
            targets[name] = (np.eye(self.heads[name])[codes], (codes != UNKNOWN) & ~simulated)
        if "attributes" in names:
            targets["attributes"] = (self.attributes[rows].astype(np.float64), self.has_attributes[rows])
        return targets


def _attribute_bits(cells: pd.Series) -> tuple[Flags, Flags]:
    known = (cells != "").to_numpy(dtype=bool)
    lengths = cells[known].str.len().unique()
    if len(lengths) > 1:
        raise PadError(f"The attributes of train differ in length ({first_few(lengths)}). Give every row as many.")
    text = cells.to_numpy(dtype=f"S{lengths[0]}")
    return text.view("S1").reshape(len(cells), -1) == b"1", known
