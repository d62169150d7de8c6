"""Translates a Soufflé program to deductdb's syntax tree.

Each rule goes through disjunctive normal form, the folding of compared records, scope resolution,
type inference, the subtype check and the rewriting of aggregates. Inlining and counters come last.
"""

from collections.abc import Iterator, Mapping, Set

from deductdb.analysis.variables import Body, FreshNames, all_expressions
from deductdb.collector import collector_paused
from deductdb.errors import ProgramError
from deductdb.souffle.parser.statements import Relation, SouffleProgram, SouffleRule
from deductdb.souffle.translation.aggregates import AggregateRewriter
from deductdb.souffle.translation.counters import with_counters
from deductdb.souffle.translation.functors import COUNTER
from deductdb.souffle.translation.inlining import inlined, with_callers
from deductdb.souffle.translation.normal_form import alternatives, with_aggregates
from deductdb.souffle.translation.records import without_comparisons_of_records
from deductdb.souffle.translation.retention import (
    as_plain_rule,
    linking_clauses,
    retentions,
    subsuming,
)
from deductdb.souffle.translation.schema import Schema
from deductdb.souffle.translation.scopes import bindable, resolve_scopes
from deductdb.souffle.translation.subtypes import check_subtypes
from deductdb.souffle.translation.type_inference import TypedRule, typed_constant
from deductdb.syntax.retention import Retention
from deductdb.syntax.tree import Atom, Clause, Declaration, Head, Program
from deductdb.values.expressions import Constant, Expression, Variable, variable_names
from deductdb.values.names import generated, given_pairs


@collector_paused()
def translate(
    program: SouffleProgram, schema: Schema, tables: Mapping[str, str], for_proofs: bool
) -> Program:
    """`tables` names the stored relation that each input reads.

    With `for_proofs` a relation is inlined only if it must be, so that proofs show its rules.
    """
    stored = {directive.relation.text for directive in program.directives}
    retained = retentions(program, schema)
    inline = {name for name, each in schema.relations.items() if "inline" in each.qualifiers}
    inline -= retained.keys()
    translator = _RuleTranslator(schema, inline - stored, strict="legacy" not in program.pragmas)
    clauses = [clause for rule in program.rules for clause in translator.clauses(rule)]
    if COUNTER in program.functions:
        clauses = with_counters(clauses)
    open_relations = with_callers(translator.open_relations, clauses, inline - stored)
    declarations = []
    for name, relation in schema.relations.items():
        if "eqrel" in relation.qualifiers:
            clauses += _equivalence(relation)
            declarations.append(_declaration(name, relation, None, None))
        if (retention := retained.get(name)) and retention.subsumption:
            clauses += linking_clauses(relation)
        if name not in open_relations:
            target = _target(relation)
            declarations.append(_declaration(target, relation, tables.get(name), retention))
    if for_proofs:
        inline = open_relations
    if inlinable := {
        name for name in inline - set(tables) if _target(schema.relations[name]) == name
    }:
        clauses = inlined(clauses, inlinable, open_relations)
    return Program(tuple(clauses), (), tuple(declarations))


def _declaration(
    predicate: str, relation: Relation, table: str | None, retention: Retention | None
) -> Declaration:
    at = relation.name.position
    return Declaration(predicate, relation.columns, table, True, at, retention)


def _target(relation: Relation) -> str:
    """The predicate for a relation's facts, rules and input. An eqrel is the closure of it."""
    name = relation.name.text
    return given_pairs(name) if "eqrel" in relation.qualifiers else name


def _equivalence(relation: Relation) -> list[Clause]:
    """The rules of an eqrel: the transitive closure of its pairs, taken in both directions."""
    name, at = relation.name.text, relation.name.position
    link, given = generated(name, "link"), _target(relation)
    x, y, z = map(Variable, "xyz")

    def rule(head: str, first: Variable, second: Variable, *body: Atom) -> Clause:
        return Clause(Head(head, (first, second), at), body, at)

    return [
        rule(link, x, y, Atom(given, (x, y))),
        rule(link, y, x, Atom(given, (x, y))),
        rule(name, x, y, Atom(link, (x, y))),
        rule(name, x, z, Atom(name, (x, y)), Atom(link, (y, z))),
    ]


class _RuleTranslator:
    def __init__(self, schema: Schema, may_be_open: Set[str], strict: bool) -> None:
        self._schema = schema
        self._may_be_open = may_be_open
        self._strict = strict
        self._helper_names = FreshNames()
        self.open_relations: set[str] = set()
        """The inline relations with a rule whose head variables only a caller can bind."""

    def clauses(self, rule: SouffleRule) -> Iterator[Clause]:
        if rule.dominating:
            rule = as_plain_rule(rule)
        bodies = alternatives(rule.body, rule.position) if rule.body else [()]
        for head in rule.heads:
            if not rule.body and all(isinstance(each, Constant) for each in head.arguments):
                yield self._fact(head, rule)
                continue
            for body in bodies:
                if rule.aggregates:
                    body = with_aggregates(body, head.arguments, rule.aggregates)
                for each in without_comparisons_of_records(head, body, rule.position):
                    yield from self._rule(head, each, rule)

    def _fact(self, head: Atom, rule: SouffleRule) -> Clause:
        values = [each for each in head.arguments if isinstance(each, Constant)]
        kinds = [column.kind for column in self._schema.types_of(head)]
        return Clause(
            self._head(head, tuple(map(typed_constant, values, kinds))), (), rule.position
        )

    def _rule(self, head: Atom, body: Body, rule: SouffleRule) -> list[Clause]:
        is_plain = not rule.aggregates and not rule.dominating
        fresh = FreshNames(
            () if is_plain else variable_names(*head.arguments, *all_expressions(body))
        )
        scoped = self._scoped(head, body, fresh)
        typed = TypedRule(head, scoped, self._schema, fresh)
        arguments, body = typed.translated()
        if self._strict:
            check_subtypes(head, scoped, self._schema, typed.field_types)
        aggregates = AggregateRewriter(head.predicate, self._helper_names)
        if rule.aggregates:
            body = aggregates.rewrite(body, arguments, frozenset())
        clause = Clause(self._head(head, arguments), body, rule.position)
        return [subsuming(clause) if rule.dominating else clause, *aggregates.helpers]

    def _scoped(self, head: Atom, body: Body, fresh: FreshNames) -> Body:
        try:
            return resolve_scopes(body, head.arguments, frozenset(), fresh)
        except ProgramError:
            if head.predicate not in self._may_be_open:
                raise
        self.open_relations.add(head.predicate)
        parameters = set(bindable(head.arguments))
        return resolve_scopes(body, head.arguments, parameters, fresh)

    def _head(self, head: Atom, arguments: tuple[Expression, ...]) -> Head:
        return Head(_target(self._schema.relations[head.predicate]), arguments, head.position)
