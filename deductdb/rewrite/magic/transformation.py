"""Magic sets: constants and parameters restrict the rules, so only rows they need are derived.

Before:

    sg(X, Y) :- flat(X, Y).
    sg(X, Y) :- up(X, A), sg(A, B), down(B, Y).
    ?- start(X), sg(X, Y).

After, where `start` is a seed:

    sg#1#magic(X) :- start(X).
    sg#1#magic(A) :- sg#1#magic(X), up(X, A).
    sg#1(X, Y) :- sg#1#magic(X), flat(X, Y).
    sg#1(X, Y) :- sg#1#magic(X), up(X, A), sg#1(A, B), down(B, Y).
    ?- start(X), sg#1(X, Y).

From the goals down, each atom is adorned by sideways information passing. Each adornment gets a
copy of the predicate, whose rules are guarded by a magic predicate of the values asked for.

For those values the copy has exactly the rows of the original, so negations and aggregates can
read it too. But magic rules add dependencies, and may close a cycle through a negation or an
aggregate. The transformation then starts again, and leaves the predicate at fault unadorned.
"""

from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    fresh_predicates,
    has_totals,
    numbered,
    recursions,
    with_definitions,
)
from deductdb.analysis.strata import Stratum, dependencies, prune
from deductdb.options import Options
from deductdb.rewrite.closures import is_closure
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.factoring.rounding import Rounding
from deductdb.rewrite.magic.adornment import (
    Adornment,
    Demand,
    Mode,
    all_listed,
    bound_columns,
    bound_only_at,
)
from deductdb.rewrite.magic.context import MagicContext
from deductdb.rewrite.magic.seeds import find_seeds, has_constants
from deductdb.rewrite.magic.sideways import SidewaysPassing
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant, Expression, Parameter
from deductdb.values.show import show_expression

_MOST_FIXED_ADORNMENTS = 6
_MOST_LISTED_ADORNMENTS = 4
_MOST_RESTARTS = 8


def magic_sets(core: CoreProgram, context: PassContext) -> CoreProgram:
    if not context.options.magic:
        return core
    seeds = find_seeds(core)
    rules = (rule for each in core.definitions.values() for rule in each.rules)
    if not seeds and not any(map(has_constants, rules)):
        return core
    forced = _forced_closures(core, context.options)
    return _transform(MagicContext(core), seeds, forced, context.notes)[0]


def restrict_to_demanded(core: CoreProgram) -> CoreProgram:
    """The program with each adorned predicate defined, under its old name, as its demanded rows.

    Rules are not factored, so every premise of a demanded row is there too, as provenance needs.
    """
    program, demands = _transform(MagicContext(core, as_written=True), find_seeds(core), (), [])
    unions: dict[str, Definition] = {}
    for demand in demands:
        arity = len(demand.adornment)
        pairs = zip(numbered("X", arity), demand.adornment, strict=True)
        head = tuple(column if isinstance(binding, Mode) else binding for column, binding in pairs)
        union = unions.get(demand.predicate, Definition(demand.predicate, arity))
        part = Rule(head, (Atom(demand.name, demand.stored(head)),))
        unions[union.name] = replace(union, rules=(*union.rules, part))
    return with_definitions(program, unions)


def _forced_closures(core: CoreProgram, options: Options) -> list[str]:
    """A closure operator that the user asks for by name computes the whole closure."""
    if options.closure in ("auto", "off"):
        return []
    alone = (members for members in recursions(core) if len(members) == 1)
    return [name for members in alone for name, each in members.items() if is_closure(each)]


def _transform(
    context: MagicContext, seeds: Container[str], full: Collection[str], notes: list[str]
) -> tuple[CoreProgram, list[Demand]]:
    """The transformed program and its demands. The predicates of `full` are not adorned."""
    full = set(full)
    for _ in range(_MOST_RESTARTS):
        result = _Transformation(context, full, seeds)
        if not result.demands:
            break
        # An adorned predicate is not worth deriving beside the full one.
        more = result.needed_in_full.intersection(result.demands)
        program = result.program()
        more = more or set(result.unstratified(program))
        if not more:
            notes += result.notes
            return program, result.all_demands()
        full |= more
    return context.core, []


class _Transformation:
    """One run from the goals down, given the predicates that must be computed in full."""

    def __init__(self, context: MagicContext, full: Container[str], seeds: Container[str]) -> None:
        self._context, self._full, self._seeds = context, full, seeds
        self._names = fresh_predicates(context.core)
        self._definitions: dict[str, Definition] = {}
        self._magic_rules: dict[str, dict[Rule, None]] = {}
        self._owners: dict[str, str] = {}
        """The original predicate that each new one was made for."""
        self._queue: deque[Demand | str] = deque()
        self.demands: dict[str, dict[Adornment, Demand]] = {}
        self.needed_in_full: set[str] = set()
        self.notes: list[str] = []
        for goal in context.core.goals:
            self._need_in_full(goal.predicate)
        while self._queue:
            task = self._queue.popleft()
            if isinstance(task, Demand):
                self._adorn(task)
            else:
                self._add(context.definitions[task], task)

    def all_demands(self) -> list[Demand]:
        return [each for own in self.demands.values() for each in own.values()]

    def program(self) -> CoreProgram:
        definitions = dict(self._definitions)
        for demand in self.all_demands():
            if arity := demand.adornment.count(Mode.LISTED):
                rules = tuple(self._magic_rules[demand.magic])
                definitions[demand.magic] = Definition(demand.magic, arity, rules)
        return prune(replace(self._context.core, definitions=definitions))

    def is_guard(self, predicate: str) -> bool:
        return predicate in self._owners

    def is_seed(self, predicate: str) -> bool:
        return predicate in self._seeds

    def has_rules(self, predicate: str) -> bool:
        definition = self._context.definitions.get(predicate)
        return bool(definition and definition.rules)

    def list_of(self, values: Sequence[Expression]) -> str:
        name = self._names.name("values")
        facts = tuple((each.value,) for each in values if isinstance(each, Constant))
        rules = tuple(Rule((each,), ()) for each in values if isinstance(each, Parameter))
        self._definitions[name] = Definition(name, 1, rules, facts)
        return name

    def ask(self, predicate: str, adornment: Adornment) -> Demand | None:
        if predicate not in self._context.definitions:
            return None
        if self.has_rules(predicate) and predicate not in self._full and bound_columns(adornment):
            adornment = self._within_budget(
                predicate, self._context.useful_adornment(predicate, adornment)
            )
            if bound_columns(adornment):
                return self.demands.get(predicate, {}).get(adornment) or self._new(
                    predicate, adornment
                )
        self._need_in_full(predicate)
        return None

    def add_magic_rule(self, demand: Demand, rule: Rule) -> None:
        if Atom(demand.magic, rule.head) not in rule.body:
            self._magic_rules[demand.magic][rule] = None

    def _need_in_full(self, predicate: str) -> None:
        if predicate not in self.needed_in_full:
            self.needed_in_full.add(predicate)
            self._queue.append(predicate)

    def _within_budget(self, predicate: str, adornment: Adornment) -> Adornment:
        """The adornment, or one that binds less if the predicate has too many copies already."""
        known = self.demands.get(predicate, {})
        listed = [each for each in known if each == all_listed(each)]
        if adornment in known or (
            adornment != all_listed(adornment) and len(known) < _MOST_FIXED_ADORNMENTS
        ):
            return adornment
        adornment = all_listed(adornment)
        if adornment in known or len(listed) < _MOST_LISTED_ADORNMENTS:
            return adornment
        looser = (each for each in listed if bound_only_at(adornment, bound_columns(each)) == each)
        return max(
            looser, key=lambda each: each.count(Mode.LISTED), default=bound_only_at(adornment, ())
        )

    def _new(self, predicate: str, adornment: Adornment) -> Demand:
        demand = Demand(predicate, adornment, self._names.name(predicate))
        self.demands.setdefault(predicate, {})[adornment] = demand
        self._owners[demand.name] = self._owners[demand.magic] = predicate
        self._magic_rules[demand.magic] = {}
        self._queue.append(demand)
        return demand

    def _adorn(self, demand: Demand) -> None:
        definition = self._context.rules_for(demand)
        self.notes.append(_describe(demand))
        rules = self._factored_rules(definition, demand) or list(
            map(demand.restrict, definition.rules)
        )
        aggregates = definition.aggregates and demand.stored(definition.aggregates)
        arity = len(demand.stored(demand.adornment))
        part = Definition(demand.name, arity, tuple(rules), (), aggregates, definition.unlimited)
        self._add(part, demand.predicate, demand)

    def _factored_rules(self, definition: Definition, demand: Demand) -> list[Rule]:
        """The rules of a demand that can be factored, or none. It also adds their helpers."""
        factoring = self._context.factoring(definition, demand)
        if not factoring:
            return []
        rules, helpers = factoring.answer_rules(), [factoring.reached_definition()]
        if self._context.may_round(definition, factoring.operator):
            if any(step.regroups for step in factoring.steps):
                return []
            rounding = Rounding(definition, demand, factoring)
            rules = rounding.answer_rules()
            helpers += rounding.helpers()
            self.notes.append(
                f"{demand.name} may add floats, whose sums depend on their order: if any round, "
                "the best paths are added up again by the rules as written"
            )
        for each in factoring.helpers():
            self._context.add(each)
        self._owners.update((each.name, demand.predicate) for each in helpers)
        for each in helpers:
            self._add(each, demand.predicate, demand)
        self.notes.append(
            f"{demand.name} follows {demand.predicate} from its bound end (factoring)"
        )
        return rules

    def _add(self, definition: Definition, owner: str, demand: Demand | None = None) -> None:
        given = demand.adornment if demand else ()
        # A roll-up must know all its groups before it has any of their rows.
        opaque = self._context.roll_ups.get(owner, ())
        rules = []
        for rule in definition.rules:
            rule = replace(rule, body=SidewaysPassing(self, given, opaque).rewrite(rule.body))
            rules.append(_without_needless_guard(rule, demand, definition.name) if demand else rule)
        self._definitions[definition.name] = replace(definition, rules=tuple(rules))

    def unstratified(self, program: CoreProgram) -> Iterator[str]:
        """The predicates to compute in full, so that the transformed program is stratified."""
        for members in recursions(program):
            magic = [name for name in members if name in self._magic_rules]
            unfinished = set(self._read_too_early(members)) if magic else set()
            culprits = {self._owners[name] for name in unfinished if name in self._owners}
            if not culprits and (unfinished or has_totals(members.values())):
                culprits = {self._owners[name] for name in magic}
            yield from culprits

    def _read_too_early(self, members: Mapping[str, Definition]) -> Iterable[str]:
        """The members of a recursion that it negates, or whose aggregate it reads unfinished."""
        for name, definition in members.items():
            if name in self._magic_rules:
                continue
            for other, negative in dependencies(definition).items():
                if other in members and (
                    negative
                    or (
                        members[other].aggregates
                        and self._original_stratum(other) is not self._original_stratum(name)
                    )
                ):
                    yield other

    def _original_stratum(self, name: str) -> Stratum:
        return self._context.strata[self._owners.get(name, name)]


def _without_needless_guard(rule: Rule, demand: Demand, name: str) -> Rule:
    """Drops the magic guard of a rule that copies its listed columns from a recursive atom."""
    adornment = demand.stored(demand.adornment)
    listed = [index for index, binding in enumerate(adornment) if binding is Mode.LISTED]
    if name != demand.name or not atoms_of(rule.body[:1], [demand.magic]):
        return rule
    for atom in atoms_of(rule.body, [name]):
        if all(atom.arguments[index] == rule.head[index] for index in listed):
            return replace(rule, body=rule.body[1 + len(listed) :])
    return rule


def _describe(demand: Demand) -> str:
    shown = (
        each.value if isinstance(each, Mode) else show_expression(each) for each in demand.adornment
    )
    listed = f", for each ? that {demand.magic} lists" if Mode.LISTED in demand.adornment else ""
    return f"{demand.name} holds only {demand.predicate}({', '.join(shown)}){listed} (magic sets)"
