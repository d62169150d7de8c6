"""Every step of the proofs of random programs, checked by the reference evaluator."""

import os
import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from random import Random

import pytest

import deductdb
from tests.reference.checking import sqlite_file
from tests.reference.evaluator import Evaluator
from tests.reference.generator import grow
from tests.reference.meanings import aggregate
from tests.reference.programs import RANKS, Atom, Call, Or, Order, Rule, Total, parts, show

GIVEN = "given "
PICKS = ("min", "max", "arg_min", "arg_max", "count_distinct")
"""The aggregates that give the same for a set of premises as for the table that they are from."""
SCALE = float(os.environ.get("DEDUCTDB_EXAMPLES", 1))


def from_given(body):
    """The body with its positive atoms reading only what a step was given."""

    def literal(each):
        if isinstance(each, Or):
            return Or(tuple(map(from_given, each.alternatives)))
        return replace(each, predicate=GIVEN + each.predicate) if isinstance(each, Atom) else each

    return tuple(map(literal, body))


def is_lone_extremum(rule):
    totals = list(parts(rule.head, Total))
    whole = len(totals) == 1 and totals[0] in rule.head.arguments
    return whole and totals[0].function in ("min", "max")


def rounded(row):
    return tuple(round(value, 9) if isinstance(value, float) else value for value in row)


class Model:
    """A program's true rows, and its rules by line."""

    def __init__(self, program):
        self.rules = [rule for stratum in program.strata for rule in stratum]
        self.text = "\n".join(show(rule, Random(program.shuffle)) for rule in self.rules)
        self.stored = {table.name: list(table.rows) for table in program.tables}
        evaluator = Evaluator(program.tables, steps=10**7)
        for stratum in program.strata:
            evaluator.add(stratum)
        self.rows = evaluator.relations
        self.target = program.query[0].predicate
        # The last digits of a computed float may differ from the reference's.
        exact = {row for row in self.rows[self.target] if row == rounded(row)}
        self.answers = [] if any(evaluator.faults.values()) else sorted(exact, key=repr)

    def heads(self, rule, premises):
        """What a rule gives from these facts alone. Negations see all true rows."""
        evaluator = Evaluator(steps=10**7)
        evaluator.relations = self.rows | {GIVEN + n: list(premises.get(n, ())) for n in self.rows}
        name = rule.head.predicate
        head = [
            (t.arguments or (1,))[0] if isinstance(t, Total) else t
            for t in rule.head.arguments
            if not (isinstance(t, Call) and t.function in RANKS)
        ]
        evaluator.add([Rule(Atom(f"from {name}", tuple(head)), from_given(rule.body))])
        return evaluator.relations[f"from {name}"]

    def check(self, step):
        if step.predicate is None:
            return  # A test, or a part of an aggregate in a body.
        if step.kind in ("row", "rule", "aggregate"):
            assert rounded(step.values) in map(rounded, self.rows[step.predicate])
        if step.kind == "row":
            assert step.values in self.stored[step.predicate]
        elif step.kind == "fact":
            assert Rule(Atom(step.predicate, step.values)) in self.rules
        elif step.kind in ("rule", "input"):
            self._check_rule(step)
        elif step.kind == "aggregate":
            self._check_total(step)

    def _check_rule(self, step):
        rule, premises = self.rules[step.position.line - 1], defaultdict(set)
        for premise in step.premises:
            premises[premise.predicate].add(premise.values)
        assert rule.head.predicate == step.predicate
        if any(parts(rule.head, Total)) and step.kind == "rule" and not is_lone_extremum(rule):
            assert rounded(step.values) in map(rounded, self.totals(rule, premises)) or any(
                total.function not in PICKS for total in parts(rule.head, Total)
            )
            return
        heads = self.heads(rule, premises)
        assert any(rounded(row) == rounded(step.values[: len(row)]) for row in heads)

    def totals(self, rule, premises):
        """What a rule aggregates from these facts alone."""
        evaluator = Evaluator(steps=10**7)
        evaluator.relations = self.rows | {GIVEN + n: list(premises.get(n, ())) for n in self.rows}
        evaluator.add([Rule(Atom("totals", rule.head.arguments), from_given(rule.body))])
        return evaluator.relations["totals"]

    def _check_total(self, step):
        heads = (rule.head for rule in self.rules if rule.head.predicate == step.predicate)
        head = next(each for each in heads if any(parts(each, Total)))
        for column, term in enumerate(head.arguments):
            inputs = [each.values[column] for each in step.premises for _ in range(each.times)]
            if isinstance(term, Total) and len(term.arguments) > 1:
                assert step.values[column] in (*inputs, None)
            elif isinstance(term, Total):
                assert rounded([aggregate(term.function, inputs)]) == rounded([step.values[column]])
            else:
                assert set(inputs) <= {step.values[column]}

    def depths(self):
        """The round in which each fact is first derived, where nothing aggregates."""
        found = {(name, row): 0 for name, rows in self.stored.items() for row in rows}
        found |= {(r.head.predicate, r.head.arguments): 0 for r in self.rules if not r.body}
        for depth in range(1, 1000):
            known = defaultdict(list)
            for name, row in found:
                known[name].append(row)
            new = {(r.head.predicate, row) for r in self.rules for row in self.heads(r, known)}
            if new <= found.keys():
                break
            found = dict.fromkeys(new, depth) | found
        return found

    def ask(self, method, row):
        """Parameters carry any value exactly."""
        values = {f"V{index}": value for index, value in enumerate(row)}
        return method(f"{self.target}({', '.join(values)})", **values)


@contextmanager
def opened(seed, folder, engine="sql"):
    """The first program from this seed that has answers and no faults."""
    rng = Random(seed)
    while not (model := Model(program := grow(rng))).answers:
        pass
    print(program)
    with deductdb.connect(sqlite_file(program, folder / "tables.db"), engine=engine) as db:
        db.execute(model.text)
        yield model, db


@pytest.mark.parametrize("seed", range(round(70 * SCALE)))
def test_every_step_follows_and_no_proof_is_shallower(tmp_path, seed):
    with opened(seed, tmp_path, "sql" if seed % 25 else "native") as (model, db):
        depths = None if any(parts(tuple(model.rules), Total | Order)) else model.depths()
        for row in {model.answers[0], model.answers[-1]}:
            try:
                proof = model.ask(db.why, row)
            except deductdb.EvaluationError as error:
                # Under least or greatest, the final values alone may only prove each other.
                if "improved later" in str(error) and re.search("least|greatest", model.text):
                    continue
                raise
            assert (proof.predicate, proof.values) == (model.target, row)
            for step in proof.steps():
                model.check(step)
            assert depths is None or proof.depth == depths[model.target, row]
            assert "#" not in str(proof)


@pytest.mark.parametrize("seed", range(round(40 * SCALE)))
def test_each_rule_that_could_give_an_absent_fact_has_an_attempt(tmp_path, seed):
    with opened(seed, tmp_path) as (model, db):
        mixed = product(*(dict.fromkeys(column) for column in zip(*model.answers, strict=True)))
        absent = next((row for row in mixed if row not in model.rows[model.target]), None)
        if absent is None:
            with pytest.raises(deductdb.UsageError, match="this holds"):
                model.ask(db.why_not, model.answers[0])
            return
        explanation = model.ask(db.why_not, absent)
    lines = enumerate(model.rules, 1)
    own = {line: rule for line, rule in lines if rule.head.predicate == model.target and rule.body}
    tried = {attempt.position.line for attempt in explanation.attempts}
    assert tried <= own.keys()
    assert "#" not in str(explanation)
    if not explanation.instead:
        assert tried >= {line for line, rule in own.items() if has_open_head(rule)}


def has_open_head(rule):
    """Whether a rule's head fits every fact."""
    terms = [term for term in rule.head.arguments if not isinstance(term, Total)]
    return len(set(terms)) == len(terms) and all(hasattr(term, "name") for term in terms)
