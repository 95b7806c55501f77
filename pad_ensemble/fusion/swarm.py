"""Particle swarm search for weights. The only module that imports pyswarms."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Floats
from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.strategy import Strategy
from pad_ensemble.fusion.weights import as_shares

# Clerc's constriction coefficients: the textbook choice.
PULLS = {"w": 0.7298, "c1": 1.49618, "c2": 1.49618}
_GLOBAL_STATE = threading.Lock()


class SwarmStrategy(Strategy):
    """The base of strategies whose weights come from a swarm."""

    particles: int = Field(ge=2, le=1_000)
    steps: int = Field(ge=1, le=10_000)

    def search(self, objective: Objective, seed: int) -> Floats:
        """Weights that sum to 1 and do no worse than equal weights or any single column."""
        width = objective.width
        if width == 1:
            return np.ones(1)
        plain = np.vstack([np.full(width, 0.5), np.eye(width)])
        best_plain = plain[np.argsort(objective(plain), kind="stable")[: self.particles // 2]]
        scattered = np.random.default_rng(seed).random((self.particles - len(best_plain), width))
        with _pyswarms_contained(seed):
            from pyswarms.single import GlobalBestPSO

            swarm = GlobalBestPSO(
                self.particles,
                width,
                PULLS,
                bounds=(np.zeros(width), np.ones(width)),
                bh_strategy="nearest",  # The default wraps a weight just under 0 round to nearly 1.
                init_pos=np.vstack([best_plain, scattered]),
            )
            _, best = swarm.optimize(objective, self.steps, verbose=False)
        return as_shares(best)


@contextmanager
def _pyswarms_contained(seed: int) -> Iterator[None]:
    """pyswarms draws from NumPy's global generator and sets up logging. Lend it both, then put them back."""
    with _GLOBAL_STATE:
        random_state, log_config = np.random.get_state(), os.environ.get("LOG_CFG")  # noqa: NPY002
        np.random.seed(seed % 2**32)  # noqa: NPY002
        os.environ["LOG_CFG"] = str(Path(__file__).with_name("pyswarms_logging.yaml"))
        try:
            yield
        finally:
            np.random.set_state(random_state)  # noqa: NPY002
            if log_config is None:
                del os.environ["LOG_CFG"]
            else:
                os.environ["LOG_CFG"] = log_config
