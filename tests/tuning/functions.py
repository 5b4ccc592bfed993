"""Objectives whose best is known, and which keep a diary that workers can write to."""

import os
import time
from pathlib import Path

from scipy.stats import uniform

SQUARE = {"a": uniform(), "b": uniform()}


def height(params):
    return -((params["a"] - 0.3) ** 2) - (params["b"] - 0.7) ** 2


def curve(params, epoch):
    """A high `a` starts fast, which misleads."""
    return height(params) - (1.1 - params["a"]) / epoch**2


class Trainer:
    """Yields `curve` for `length` epochs. At the third, arms with a high `b` meet their `fate`."""

    def __init__(self, folder, length=10**9, fate=None, pause=0.0):
        self.diary, self.length, self.fate, self.pause = str(folder / "diary"), length, fate, pause

    def __call__(self, params):
        self._write("begin")
        try:
            for epoch in range(1, self.length + 1):
                time.sleep(self.pause)
                self._write("step")
                yield self._meet_fate() if self._is_due(params, epoch) else curve(params, epoch)
        finally:
            self._write("end")

    def _is_due(self, params, epoch):
        return self.fate and epoch == 3 and params["b"] > 0.6

    def _meet_fate(self):
        if self.fate == "crash":
            os._exit(1)
        if self.fate == "hang":
            time.sleep(60)
        return 1 / 0 if self.fate == "raise" else float("nan")

    def _write(self, word):
        with open(self.diary, "a") as file:
            file.write(f"{word}\n")

    @property
    def words(self):
        return Path(self.diary).read_text().split()

    @property
    def most_alive(self):
        alive = [0]
        for word in self.words:
            alive.append(alive[-1] + (word == "begin") - (word == "end"))
        assert alive[-1] == 0, "A generator was left open."
        return max(alive)


def steps(result):
    """What was decided and scored, without the clock."""
    return [(row["params"], row["fold"], row["score"]) for row in result.history]
