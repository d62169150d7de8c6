"""Predicts who advises whom in UW-CSE, each of its five areas from the other four.

This repeats the experiment of Richardson and Domingos (2006). Every setting is the default.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.measure import hardware, print_table
from deductdb import markov
from deductdb.markov.arrays import Array

AREAS = ("ai", "graphics", "language", "systems", "theory")
TARGET = "advisedBy"
LEARNERS = ("pseudo-likelihood", "discriminative")
FOLDER = Path(__file__).resolve().parents[2] / "shared" / "mln" / "uw-cse"


@dataclass(frozen=True)
class Experiment:
    title: str
    hidden: tuple[str, ...]
    clauses: bool = False
    """Whether the formulas are learned too, from the declarations alone."""


TASKS = {
    "given": Experiment("Given rules", (TARGET,)),
    "roles": Experiment("Student and professor hidden", (TARGET, "student", "professor")),
    "clauses": Experiment("Learned rules", (TARGET,), clauses=True),
}


@dataclass
class Outcome:
    """Of one learner on one task, pooled over the areas."""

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
    folder: Path, learner: str, tasks: Sequence[Experiment], threads: int | None, show_rules: bool
) -> dict[Experiment, Outcome]:
    """Each fold grounds and learns from scratch, as a run of `deductdb mln learn` would."""
    model, areas = read(folder)
    outcomes = {task: Outcome() for task in tasks}
    for name, area in areas.items():
        training = [other for other in areas.values() if other is not area]
        learned = {}
        for task, outcome in outcomes.items():
            print(f"{learner}, {name}: {task.title.lower()}", file=sys.stderr, flush=True)
            queried = task.hidden if learner == "discriminative" else ()
            if (key := (queried, task.clauses)) not in learned:
                given = replace(model, statements=[]) if task.clauses else model
                start = time.perf_counter()
                weighted = markov.learn(
                    given, training, discriminative=queried, clauses=task.clauses, threads=threads
                )
                learned[key] = weighted, time.perf_counter() - start
            weighted, seconds = learned[key]
            if show_rules and task.clauses:
                print(*weighted.statements, sep="\n", file=sys.stderr, flush=True)
            outcome.learning_seconds += seconds
            predict(weighted, area, task.hidden, outcome, threads)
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
    parser.add_argument("--task", choices=TASKS, action="append", help="default: all three")
    parser.add_argument("--rules", action="store_true", help="print the rules that are learned")
    parser.add_argument("--threads", type=int, help="default: every core")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw precision and recall")
    arguments = parser.parse_args()
    if not (arguments.data / "uw.mln").is_file():
        parser.error(f"{arguments.data} has no uw.mln; give the folder with --data")
    tasks = [TASKS[name] for name in dict.fromkeys(arguments.task or TASKS)]
    panels: dict[str, dict[str, Outcome]] = {task.title: {} for task in tasks}
    for learner in [arguments.learner] if arguments.learner else LEARNERS:
        outcomes = cross_validate(
            arguments.data, learner, tasks, arguments.threads, arguments.rules
        )
        for task, outcome in outcomes.items():
            panels[task.title][learner] = outcome
    print(f"{hardware()}\n")
    for condition, outcomes in panels.items():
        report(condition, outcomes)
    if arguments.plot:
        draw(panels, arguments.plot)


if __name__ == "__main__":
    main()
