"""Predicts who advises whom in UW-CSE, each of its five areas from the other four.

This repeats the experiment of Richardson and Domingos (2006). Every setting is the default.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.measure import hardware, print_table
from deductdb import markov
from deductdb.markov.arrays import Array

AREAS = ("ai", "graphics", "language", "systems", "theory")
TARGET = "advisedBy"
HIDDEN = {
    "All information": (TARGET,),
    "Student and professor hidden": (TARGET, "student", "professor"),
}
LEARNERS = ("pseudo-likelihood", "discriminative")
FOLDER = Path(__file__).resolve().parents[2] / "shared" / "mln" / "uw-cse"


@dataclass
class Outcome:
    """Of one learner with one set of hidden predicates, pooled over the areas."""

    probabilities: list[float] = field(default_factory=list)
    truths: list[bool] = field(default_factory=list)
    learning_seconds: float = 0.0
    inference_seconds: float = 0.0
    error: float = 0.0

    def curve(self) -> tuple[Array, Array]:
        """The recall and the precision at each threshold. Equal probabilities go in together."""
        _, ranks = np.unique(-np.array(self.probabilities), return_inverse=True)
        found = np.bincount(ranks, self.truths).cumsum()
        return found / found[-1], found / np.bincount(ranks).cumsum()

    def average_precision(self) -> float:
        recall, precision = self.curve()
        return float(np.diff(recall, prepend=0) @ precision)

    def log_likelihood(self) -> float:
        chances = np.array(self.probabilities)
        with np.errstate(divide="ignore"):
            return float(np.log(np.where(self.truths, chances, 1 - chances)).mean())


def predict(
    model: markov.Model,
    area: markov.Evidence,
    hidden: Sequence[str],
    outcome: Outcome,
    threads: int | None = None,
) -> None:
    shown = markov.Evidence(area.name, {p: r for p, r in area.atoms.items() if p not in hidden})
    closed = [name for name in model.predicates if name not in hidden]
    start = time.perf_counter()
    marginals = markov.infer(model, shown, TARGET, closed=closed, threads=threads)
    outcome.inference_seconds += time.perf_counter() - start
    outcome.error = max(outcome.error, marginals.error)
    for *people, probability in marginals.rows(TARGET):
        outcome.probabilities.append(probability)
        outcome.truths.append(tuple(people) in area.atoms[TARGET])


def read(folder: Path) -> tuple[markov.Model, dict[str, markov.Evidence]]:
    areas = {name: markov.read_evidence(folder / f"{name}.db") for name in AREAS}
    return markov.read_model(folder / "uw.mln"), areas


def cross_validate(
    folder: Path, learner: str, conditions: Sequence[str], threads: int | None = None
) -> dict[str, Outcome]:
    """Each fold grounds and learns from scratch, as a run of `deductdb mln learn` would."""
    model, areas = read(folder)
    outcomes = {condition: Outcome() for condition in conditions}
    for name, area in areas.items():
        training = [other for other in areas.values() if other is not area]
        learned = {}
        for condition, outcome in outcomes.items():
            print(f"{learner}, {name}: {condition.lower()}", file=sys.stderr, flush=True)
            queried = HIDDEN[condition] if learner == "discriminative" else ()
            if queried not in learned:
                start = time.perf_counter()
                weighted = markov.learn(model, training, discriminative=queried, threads=threads)
                learned[queried] = weighted, time.perf_counter() - start
            weighted, seconds = learned[queried]
            outcome.learning_seconds += seconds
            predict(weighted, area, HIDDEN[condition], outcome, threads)
    return outcomes


def report(condition: str, outcomes: dict[str, Outcome]) -> None:
    truths = next(iter(outcomes.values())).truths
    base = Outcome([float(np.mean(truths))] * len(truths), truths)
    print_table(
        f"{condition}: {len(truths):,} atoms, {sum(truths)} true",
        ("Weights", "Average precision", "CLL", "Sampling error", "Learning, s", "Inference, s"),
        [
            (
                name,
                f"{outcome.average_precision():.3f}",
                f"{outcome.log_likelihood():.4f}",
                f"{outcome.error:.4f}",
                outcome.learning_seconds or None,
                outcome.inference_seconds or None,
            )
            for name, outcome in (outcomes | {"always the base rate": base}).items()
        ],
    )


def draw(panels: dict[str, dict[str, Outcome]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(panels), 3.6), layout="constrained")
    [row] = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, (condition, outcomes) in zip(row, panels.items(), strict=True):
        for (name, outcome), colour in zip(outcomes.items(), ("#0072b2", "#d55e00"), strict=False):
            recall, precision = outcome.curve()
            rises = np.diff(recall, prepend=0) > 0
            label = f"{name} ({outcome.average_precision():.3f})"
            axes.step(recall[rises], precision[rises], color=colour, label=label)
        axes.set(title=condition, xlabel="Recall", xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(color="#e4e4e4")
        axes.legend(frameon=False)
    row[0].set_ylabel("Precision")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "deductdb"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FOLDER, help="holds uw.mln and the areas")
    parser.add_argument("--learner", choices=LEARNERS, help="default: both")
    parser.add_argument("--all-information", action="store_true", help="hide only advisedBy")
    parser.add_argument("--threads", type=int, help="default: every core")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw precision and recall")
    arguments = parser.parse_args()
    if not (arguments.data / "uw.mln").is_file():
        parser.error(f"{arguments.data} has no uw.mln; give the folder with --data")
    conditions = list(HIDDEN)[: 1 if arguments.all_information else None]
    panels: dict[str, dict[str, Outcome]] = {condition: {} for condition in conditions}
    for learner in [arguments.learner] if arguments.learner else LEARNERS:
        outcomes = cross_validate(arguments.data, learner, conditions, arguments.threads)
        for condition, outcome in outcomes.items():
            panels[condition][learner] = outcome
    print(f"{hardware()}\n")
    for condition, outcomes in panels.items():
        report(condition, outcomes)
    if arguments.plot:
        draw(panels, arguments.plot)


if __name__ == "__main__":
    main()
