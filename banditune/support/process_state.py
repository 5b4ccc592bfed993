"""Saves and restores what a whole process shares, such as its global random generators."""

import os
import random
import sys
import warnings
from typing import Any

import numpy as np


class RandomState:
    """The present state of the global generators of Python, NumPy and, if loaded, PyTorch."""

    def __init__(self) -> None:
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state(legacy=False)  # noqa: NPY002
        if self._numpy["bit_generator"] == "MT19937":
            # NumPy restores this from a list some 50 times faster than from an array.
            self._numpy["state"]["key"] = self._numpy["state"]["key"].tolist()
        self._torch: list[Any] = []
        if torch := sys.modules.get("torch"):
            on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
            # As arrays, so that a process without PyTorch can unpickle them.
            self._torch = [state.numpy() for state in (torch.get_rng_state(), *on_gpus)]

    def restore(self) -> None:
        """Put the generators back in this state."""
        random.setstate(self._python)
        np.random.set_state(self._numpy)  # noqa: NPY002
        if self._torch and (torch := sys.modules.get("torch")):
            on_cpu, *on_gpus = map(torch.from_numpy, self._torch)
            torch.set_rng_state(on_cpu)
            torch.cuda.set_rng_state_all(on_gpus)


def seed_globally(seed: int) -> None:
    """Seed the generators that `RandomState` covers."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


class ProcessState(RandomState):
    """The generators, with all else that a training loop commonly sets for its whole process."""

    def __init__(self) -> None:
        super().__init__()
        self._folder, self._environment = os.getcwd(), dict(os.environ)
        # Context managers replace these objects, so keeping a reference to each is enough.
        self._streams, self._filters = (sys.stdout, sys.stderr), warnings.filters
        self._dtype = sys.modules["torch"].get_default_dtype() if self._torch else None

    def restore(self) -> None:
        super().restore()
        os.chdir(self._folder)
        for name in os.environ.keys() - self._environment.keys():
            del os.environ[name]
        os.environ.update(self._environment.items() - os.environ.items())
        (sys.stdout, sys.stderr), warnings.filters = self._streams, self._filters
        if self._dtype is not None:
            sys.modules["torch"].set_default_dtype(self._dtype)
