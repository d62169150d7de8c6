"""Finds the citations in Cora that name one paper, with and without transitivity.

Each fold is predicted from the other four, with all four Same predicates hidden. The scores are of
the SameBib pairs that the fold lists as true or false. Every setting is the default.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.measure import hardware, in_fresh_process, megabytes, print_table
from benchmarks.uwcse import Outcome
from deductdb import markov

FOLDS = (1, 2, 3, 4, 5)
TARGET = "SameBib"
HIDDEN = (TARGET, "SameAuthor", "SameTitle", "SameVenue")
MODELS = ("joint", "transitive")
TASKS = {
    "candidates": "Discriminative learning and inference over the listed pairs",
    "all": "Pseudo-likelihood of every predicate, and inference over all pairs",
}
FOLDER = Path(__file__).resolve().parents[2] / "shared" / "learning" / "cora"
LEAST = 1e-4
"""Probabilities are kept this far from 0 and 1 for the CLL, or one sure mistake would be all."""


def predict(folder: Path, model_name: str, task: str, fold: int, threads: int | None) -> Outcome:
    folds = {each: markov.read_evidence(folder / f"fold{each}.db") for each in FOLDS}
    test, listed = folds.pop(fold), HIDDEN if task == "candidates" else ()
    model = markov.read_model(folder / f"{model_name}.mln")
    start = time.perf_counter()
    model = markov.learn(
        model, folds.values(), discriminative=listed, candidates=listed, threads=threads
    )
    learned = time.perf_counter()
    atoms = {name: rows for name, rows in test.atoms.items() if name not in HIDDEN}
    atoms |= {name: dict.fromkeys(test.atoms[name]) for name in listed}
    shown = markov.Evidence(test.name, atoms)
    marginals = markov.infer(model, shown, TARGET, closed=listed, threads=threads)
    for note in marginals.notes:
        print(f"  {note}", file=sys.stderr)
    found = {tuple(pair): probability for *pair, probability in marginals.rows(TARGET)}
    return Outcome(
        probabilities=[found[pair] for pair in test.atoms[TARGET]],
        truths=list(map(bool, test.atoms[TARGET].values())),
        learning_seconds=learned - start,
        inference_seconds=time.perf_counter() - learned,
    )


def scores(probabilities: Sequence[float], truths: list[bool]) -> tuple[str, str]:
    precision = Outcome(list(probabilities), truths).average_precision()
    clipped = Outcome(np.clip(probabilities, LEAST, 1 - LEAST).tolist(), truths)
    return f"{precision:.3f}", f"{clipped.log_likelihood():.3f}"


def compare(arguments: argparse.Namespace, task: str) -> None:
    rows: list[Sequence[object]] = []
    for name in [arguments.model] if arguments.model else MODELS:
        runs = []
        for fold in arguments.folds:
            print(f"{task}, {name}.mln, fold {fold}", file=sys.stderr, flush=True)
            runs.append(
                in_fresh_process(predict, arguments.data, name, task, fold, arguments.threads)
            )
        outcomes = [run.answer for run in runs]
        truths = [truth for outcome in outcomes for truth in outcome.truths]
        rows.append(
            (
                f"{name}.mln",
                *scores([p for outcome in outcomes for p in outcome.probabilities], truths),
                max(outcome.learning_seconds for outcome in outcomes),
                max(outcome.inference_seconds for outcome in outcomes),
                megabytes(max(run.peak_bytes for run in runs)),
            )
        )
    base = scores([float(np.mean(truths))] * len(truths), truths)
    print_table(
        f"{TASKS[task]}: {len(truths):,} scored, {sum(truths):,} true",
        ("Model", "Average precision", "CLL", "Learning, s", "Inference, s", "Peak, MiB"),
        [*rows, ("always the base rate", *base, None, None, None)],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FOLDER, help="holds the models and folds")
    parser.add_argument("--folds", type=int, nargs="+", choices=FOLDS, default=FOLDS)
    parser.add_argument("--task", choices=TASKS, help="default: both")
    parser.add_argument("--model", choices=MODELS, help="default: both")
    parser.add_argument("--threads", type=int, help="default: every core")
    arguments = parser.parse_args()
    if not (arguments.data / "transitive.mln").is_file():
        parser.error(f"{arguments.data} has no transitive.mln; give the folder with --data")
    print(f"{hardware()}\n\nTimes and memory are the largest of any fold.\n")
    for task in [arguments.task] if arguments.task else TASKS:
        compare(arguments, task)


if __name__ == "__main__":
    main()
