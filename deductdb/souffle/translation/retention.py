"""Choice domains, size limits and subsumption: what keeps a relation from holding all its rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deductdb.analysis.variables import Body
from deductdb.errors import ProgramError
from deductdb.souffle.parser.statements import Directive, Relation, SouffleProgram, SouffleRule
from deductdb.souffle.translation.schema import FLOAT, NUMBER, SYMBOL, Schema
from deductdb.syntax.retention import Retention, Subsumption
from deductdb.syntax.tree import Atom, Clause, Condition, Head, Literal
from deductdb.values.aggregates import MAX, MIN
from deductdb.values.expressions import Call, Expression, Variable
from deductdb.values.names import generated, is_wildcard


def retentions(program: SouffleProgram, schema: Schema) -> dict[str, Retention]:
    """For each relation that has any."""
    subsumptive = defaultdict(list)
    for rule in program.rules:
        if rule.dominating:
            subsumptive[rule.heads[0].predicate].append(rule)
    limits = {
        schema.relation(each.relation.text, each.relation.position).name.text: _limit(each)
        for each in program.directives
        if each.operation == "limitsize"
    }
    found = {}
    for name, relation in schema.relations.items():
        if not (relation.choice_domains or name in limits or name in subsumptive):
            continue
        if "eqrel" in relation.qualifiers:
            message = "an eqrel cannot have a choice domain, a size limit or a subsumptive rule"
            raise ProgramError(message, relation.name.position)
        rules = subsumptive.get(name)
        subsumption = rules and Subsumption(*_names(name), _extremum(rules, schema.kinds(name)))
        found[name] = Retention(_keys(relation), limits.get(name), subsumption or None)
    return found


def _limit(directive: Directive) -> int:
    size = directive.parameters.get("n", "")
    if not (size.isascii() and size.isdigit() and len(size) < 20):
        message = f"a size limit is a whole number, as in .limitsize {directive.relation.text}(n=9)"
        raise ProgramError(message, directive.relation.position)
    return int(size)


def _keys(relation: Relation) -> tuple[tuple[int, ...], ...]:
    columns = relation.columns
    for name in (name for domain in relation.choice_domains for name in domain):
        if name.text not in columns:
            raise ProgramError(f"{relation.name.text} has no attribute {name.text}", name.position)
    return tuple(tuple(columns.index(n.text) for n in each) for each in relation.choice_domains)


def _names(relation: str) -> tuple[str, str, str]:
    subsumed, worse, better = (generated(relation, e) for e in ("subsumed", "worse", "better"))
    return subsumed, worse, better


def _extremum(rules: Sequence[SouffleRule], kinds: Sequence[str]) -> tuple[int, str] | None:
    """The column and its aggregate, if the rule is like `d(x, a) <= d(x, b) :- b < a`."""
    match rules:
        case [SouffleRule((worse,), (Condition(Call(symbol, sides)),), _, _, Atom() as better)]:
            pairs = list(zip(worse.arguments, better.arguments, strict=False))
        case _:
            return None
    differing = [column for column, pair in enumerate(pairs) if pair[0] != pair[1]]
    names = {part.name for pair in pairs for part in pair if isinstance(part, Variable)}
    plain = all(isinstance(part, Variable) for pair in pairs for part in pair)
    if not plain or len(differing) != 1 or not len(kinds) == len(pairs) == len(names) - 1:
        return None
    (column,) = differing
    if symbol[0] not in "<>" or set(sides) != set(pairs[column]):
        return None
    keeps_least = (symbol[0] == ">") == (sides == pairs[column])
    ordered = kinds[column] in (NUMBER, FLOAT, SYMBOL)
    return (column, (MIN if keeps_least else MAX).name) if ordered else None


def as_plain_rule(rule: SouffleRule) -> SouffleRule:
    """A subsumptive rule as one that gives the subsumed rows. Its first two atoms are the pair."""
    (worse,), better = rule.heads, rule.dominating
    assert better
    if worse.predicate != better.predicate:
        raise ProgramError("both sides of <= must be atoms of one relation", better.position)
    equations: list[Literal] = []

    def with_variables(atom: Atom, stem: str) -> Atom:
        arguments: list[Expression] = []
        for column, part in enumerate(atom.arguments):
            if isinstance(part, Variable) and not is_wildcard(part.name):
                arguments.append(part)
                continue
            arguments.append(Variable(generated(stem, column), getattr(part, "position", None)))
            if not isinstance(part, Variable):
                equations.append(Condition(Call("=", (arguments[-1], part)), atom.position))
        return replace(atom, arguments=tuple(arguments))

    pair = with_variables(worse, "worse"), with_variables(better, "better")
    return replace(rule, heads=pair[:1], body=(*pair, *equations, *rule.body))


def subsuming(clause: Clause) -> Clause:
    """Marks the pair in a translated `as_plain_rule`, and keeps a row from subsuming itself."""
    worse, better, *rest = clause.body
    assert clause.head and isinstance(worse, Atom) and isinstance(better, Atom)
    subsumed, *sides = _names(worse.predicate)
    pairs = zip(worse.arguments, better.arguments, strict=True)
    differences = tuple(Call("!=", pair) for pair in pairs if pair[0] != pair[1])
    body: Body = (
        replace(worse, predicate=sides[0]),
        replace(better, predicate=sides[1]),
        *rest,
        Condition(differences[0] if len(differences) == 1 else Call("or", differences)),
    )
    return Clause(replace(clause.head, predicate=subsumed), body, clause.position)


def linking_clauses(relation: Relation) -> Iterator[Clause]:
    """The clauses that `Subsumption` asks for, besides those of the subsumptive rules."""
    name, at = relation.name.text, relation.name.position
    subsumed, worse, better = _names(name)
    row = tuple(Variable(generated("column", place)) for place in range(len(relation.columns)))
    for head, read in ((worse, name), (better, name), (name, subsumed)):
        yield Clause(Head(head, row, at), (Atom(read, row, None, at),), at)
