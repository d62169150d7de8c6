"""Runs kernels on all cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from deductdb.markov.arguments import Settings
from deductdb.markov.inference.kernels.chain import seed_generator
from deductdb.options import available_cores

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class Workers:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.threads = settings.threads or available_cores()
        self.stop = np.zeros(1, np.bool_)
        """Kernels poll it, so that Ctrl-C need not wait for them."""

    def map(self, work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> list[_Result]:
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                return list(pool.map(work, tasks))
            except BaseException:
                self.stop[0] = True
                raise

    def seed(self, *task: int) -> None:
        """Makes this thread's random numbers depend on the task alone, not on where it runs."""
        sequence = np.random.SeedSequence(self.settings.seed, spawn_key=task)
        seed_generator(int(sequence.generate_state(1)[0]))
