"""Which rows go into each batch. Batch number n depends only on the seed and on n."""

from functools import lru_cache

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags


class BalancedSampler:
    """Half live and half attack. With `domains`, each half takes its rows from those domains that have any, in turn.

    Each such group is gone through in a fresh order before any of its rows comes again.
    """

    def __init__(self, is_attack: Flags, seed: int, domains: Codes | None = None) -> None:
        domains = np.zeros(len(is_attack), dtype=np.int64) if domains is None else domains
        self.groups_by_class = [
            [np.flatnonzero(in_class & (domains == domain)) for domain in np.unique(domains[in_class])]
            for in_class in (~is_attack, is_attack)
        ]
        self.seed, self.shuffled = seed, lru_cache(4 * sum(map(len, self.groups_by_class)))(self._shuffled)

    def rows(self, number: int, size: int) -> Codes:
        rows = np.empty(size, dtype=np.int64)
        for slot, position in enumerate(range(number * size, (number + 1) * size)):
            in_class, label = divmod(position, 2)
            in_group, group = divmod(in_class, len(groups := self.groups_by_class[label]))
            lap, place = divmod(in_group, len(groups[group]))
            rows[slot] = self.shuffled(label, group, lap)[place]
        return rows

    def _shuffled(self, label: int, group: int, lap: int) -> Codes:
        rng = np.random.default_rng([self.seed, 1 + label + 2 * group, lap])
        return rng.permutation(self.groups_by_class[label][group])
