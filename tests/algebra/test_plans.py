"""The shape of plans, apart from any executor."""

import pytest

from deductdb.algebra import walk
from deductdb.algebra.plan import TCPO, Fixpoint, Join, Project, Scan, SemiJoin
from deductdb.algebra.planner import plan_program
from deductdb.algebra.printing import show_plan
from deductdb.analysis.catalog import Column, Table
from deductdb.analysis.check import analyse
from deductdb.options import Options
from deductdb.syntax.reader import parse_program

SIZES = {"e": 100_000, "f": 50_000, "few": 10}


class Catalog:
    def find(self, name):
        columns = (Column("a", "integer"), Column("b", "integer"))
        return Table(name, columns, size=SIZES[name]) if name in SIZES else None

    def names(self):
        return SIZES


def plan(text, cluster=False):
    program = parse_program(text, "test.dl")
    return plan_program(
        analyse(program, program.queries, Catalog(), {}, ()), Options(), cluster=cluster
    )


def branches(defines):
    return [b for define in defines for b in walk.branches(define) if isinstance(b, Project)]


def all_branches(text):
    return branches(define for step in plan(text).steps for define in walk.defines(step))


def relations(branch):
    return [scan.relation for scan in walk.scans(branch)]


def test_joins_start_small_and_avoid_cross_products():
    (branch,) = all_branches("?- e(A,B), f(B,C), few(C,D).")
    assert relations(branch) == ["few", "f", "e"]
    assert all(each.keys for each in walk.operators(branch.input) if isinstance(each, Join))


def test_a_constant_leads():
    (branch,) = all_branches("?- f(A,B), e(B,7).")
    assert relations(branch) == ["e", "f"]


def test_an_existential_is_a_semijoin():
    (branch,) = all_branches("?- few(A,_), e(A,_B), f(_B,_).")
    assert isinstance(branch.input, SemiJoin) and isinstance(branch.input.left, Scan)


def test_deltas_lead_and_meet_only_once():
    (step,) = plan("p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Z,Y). ?- p(X,Y).").steps
    parts = [[scan.part for scan in walk.scans(branch)] for branch in branches(step.rounds)]
    assert parts == [["delta", "all"], ["delta", "old"]]


def test_a_non_linear_rule_projects_between_its_joins():
    (step,) = plan("p(X,Y) :- e(X,Y). p(Y,W) :- f(Y,X), p(X,Z), p(Z,W). ?- p(X,Y).").steps
    assert isinstance(step, Fixpoint) and [seed.arity for seed in step.seeds] == [2, 2]
    assert {len(relations(branch)) for branch in branches(step.rounds)} == {2}


def test_a_long_walk_takes_work_for_each_step_and_not_each_path(database, engine):
    db = database("", engine, e=[(a, b) for a in range(8) for b in range(8)])
    steps = ", ".join(f"e(_V{n}, _V{n + 1})" for n in range(11))
    result = db.query(f"e(0, _V0), {steps}, e(_V11, End)", stats=True)
    assert len(result) == 8 and sum(step.derived for step in result.stats.steps) < 1000


def test_a_walk_is_not_projected_ahead_of_its_filter():
    found = all_branches("?- few(A,B), e(B,_C), e(_C,_D), e(_D,E).")
    assert "few" in relations(found[0])


def test_only_what_the_query_needs_is_planned():
    found = plan("a(X) :- e(X,_). b(X) :- f(X,_). ?- a(X).")
    assert list(found.tables) == ["e"] and [step.relation for step in found.steps] == ["a"]


def test_a_copy_of_a_table_is_made_only_where_duplicates_count(database, engine):
    assert len(plan("c(X,Y) :- e(X,Y). ?- c(X,Y), c(Y,X).").steps) == 1
    db = database("c(X) :- t(X). n(count()) :- c(_).", engine, t=[(1,), (1,), (2,)])
    assert list(db.query("n(N)")) == [(2,)] and sorted(db.query("c(X)")) == [(1,), (2,)]


def test_a_cluster_gets_tcpo():
    (step,) = plan("p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z). ?- p(X,Y).", cluster=True).steps
    assert isinstance(step.source, TCPO)


@pytest.mark.parametrize("start", ["X", "1"])
@pytest.mark.parametrize("last", [0, 1200], ids=["ring", "chain"])
def test_long_chains_of_predicates(start, last):
    rules = "".join(f"p{n + 1}(X,Z) :- p{n}(X,Y), e(Y,Z)." for n in range(1199))
    rules += f"p0(X,Y) :- e(X,Y). p{last}(X,Z) :- p1199(X,Y), e(Y,Z). ?- p{last}({start},Y)."
    assert show_plan(plan(rules)).count("⋈") >= 1200


def test_a_long_body_keeps_its_matches(database, engine):
    body = ", ".join(f"e(V{n}, V{n + 1})" for n in range(30))
    db = database(f"n(count()) :- {body}, V0 = 1.", engine, e=[(1, 2), (2, 3), (3, 1), (3, 1)])
    assert list(db.query("n(N)")) == [(2**10,)]
