"""Replaces the atoms of `inline` relations by the bodies of their rules.

Such a relation may be too large to materialize. It may also be *open*: its rules are not
range-restricted, and rely on the caller to bind their head variables.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

from deductdb.analysis.strata import reachable, stratify
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    all_expressions,
    signed_atoms,
    substitute_body,
    walk_literals,
)
from deductdb.errors import ProgramError
from deductdb.souffle.parser.refusals import refusal
from deductdb.syntax.tree import (
    Atom,
    Clause,
    Condition,
    Disjunction,
    HeadAggregate,
    Literal,
    Negation,
    Reduction,
)
from deductdb.values.expressions import Call, Expression, Variable, substitute, variable_names
from deductdb.values.names import is_generated

MAX_INLINED_LITERALS = 2000
_WORTH_INLINING = 50
"""A relation with more literals, or with only facts, is materialized unless it is open."""


def with_callers(open_relations: Set[str], clauses: list[Clause], inline: Set[str]) -> set[str]:
    """The open relations and the inline relations that call them, which may be open too."""
    callers = defaultdict(list)
    for clause in clauses:
        if _predicate(clause) in inline:
            for atom, _ in signed_atoms(clause.body):
                callers[atom.predicate].append(_predicate(clause))
    return reachable(callers, open_relations)


def inlined(clauses: list[Clause], inline: Set[str], open_relations: Set[str]) -> list[Clause]:
    """The clauses after inlining, without those of the open relations."""
    groups: defaultdict[str, list[Clause]] = defaultdict(list)
    for clause in clauses:
        groups[_predicate(clause)].append(clause)
    reads = {
        name: {atom.predicate for clause in group for atom, _ in signed_atoms(clause.body)}
        for name, group in groups.items()
        if name in inline
    }
    inliner = _Inliner(open_relations)
    for stratum in stratify(reads):
        for name in stratum.names:
            group = list(map(inliner.clause, groups[name]))
            size = sum(1 + len(list(walk_literals(clause.body))) for clause in group)
            if name in open_relations and (stratum.recursive or size > MAX_INLINED_LITERALS):
                cause = "is recursive" if stratum.recursive else "grows too large"
                raise ProgramError(f"the inline relation {name} {cause}", group[0].position)
            worthwhile = len(group) < size <= _WORTH_INLINING and not stratum.recursive
            if worthwhile or name in open_relations:
                inliner.definitions[name] = group
    return [inliner.clause(each) for each in clauses if _predicate(each) not in open_relations]


def _predicate(clause: Clause) -> str:
    return clause.head.predicate if clause.head else ""


def _results(clause: Clause) -> list[Expression]:
    arguments = clause.head.arguments if clause.head else ()
    return [argument for argument in arguments if not isinstance(argument, HeadAggregate)]


def _variables(clause: Clause) -> list[str]:
    return variable_names(*_results(clause), *all_expressions(clause.body))


class _Inliner:
    def __init__(self, open_relations: Set[str]) -> None:
        self._open = open_relations
        self.definitions: dict[str, list[Clause]] = {}

    def clause(self, clause: Clause) -> Clause:
        if not any(atom.predicate in self.definitions for atom, _ in signed_atoms(clause.body)):
            return clause
        return replace(clause, body=tuple(self._body(clause.body, FreshNames(_variables(clause)))))

    def _body(self, body: Body, fresh: FreshNames, counted: bool = False) -> Iterator[Literal]:
        """Inside an aggregate (`counted`) an atom stays, as its body could match a row twice."""
        for literal in body:
            match literal:
                case Atom(name) if counted and name in self._open:
                    construct = "aggregates over inline relations that do not bind their arguments"
                    raise refusal(construct, literal.position)
                case Atom(name) if name in self.definitions and not counted:
                    bodies = tuple(_called(rule, literal, fresh) for rule in self.definitions[name])
                    yield from [Disjunction(bodies, literal.position)] if bodies[1:] else bodies[0]
                case Negation() | Reduction():
                    inner = self._body(literal.body, fresh, isinstance(literal, Reduction))
                    yield replace(literal, body=tuple(inner))
                case _:
                    yield literal


def _called(rule: Clause, atom: Atom, fresh: FreshNames) -> Body:
    """The rule's body with fresh variables, and with its head unified with the atom."""
    renaming = {name: fresh.variable(name) for name in _variables(rule)}
    pairs = list(zip(_results(rule), atom.arguments, strict=True))
    for parameter, argument in pairs:
        # A generated variable may be the target of a range or an aggregate, so it stays fresh.
        match parameter, argument:
            case Variable(name), Variable() as given if not is_generated(name):
                renaming[name] = given
    sides = [(substitute(parameter, renaming), argument) for parameter, argument in pairs]
    equations = [Condition(Call("=", pair), atom.position) for pair in sides if pair[0] != pair[1]]
    body = (*substitute_body(rule.body, renaming), *equations)
    return body or (Condition(Call("and", ()), atom.position),)
