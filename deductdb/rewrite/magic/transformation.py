"""Magic sets: constants and parameters restrict the rules, so only rows they need are derived.

Before:

    sg(X, Y) :- flat(X, Y).
    sg(X, Y) :- up(X, A), sg(A, B), down(B, Y).
    ?- start(X), sg(X, Y).

After, where `start` is small:

    sg#1#magic(X) :- start(X).
    sg#1#magic(A) :- sg#1#magic(X), up(X, A).
    sg#1(X, Y) :- sg#1#magic(X), flat(X, Y).
    sg#1(X, Y) :- sg#1#magic(X), up(X, A), sg#1(A, B), down(B, Y).
    ?- start(X), sg#1(X, Y).

From the goals down, each atom is adorned by sideways information passing. Each adornment gets a
copy of the predicate, whose rules are guarded by a magic predicate of the values asked for.

The cost model decides which bindings are passed on, and whether any are. Those from the query's own
constants are passed unless that looks slower. Those that only a rule or a small table gives must
promise a clear gain, since most such programs are run for all their rows.

For those values the copy has exactly the rows of the original, so negations and aggregates can
read it too. But magic rules add dependencies, and may close a cycle through a negation or an
aggregate. The transformation then starts again, and leaves the predicate at fault unadorned.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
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
from deductdb.analysis.variables import QUERY
from deductdb.cost.cardinality import stored_cardinalities
from deductdb.immutable import immutable
from deductdb.options import Options
from deductdb.rewrite.closures import canonical_form, is_closure
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.factoring.fallback import Fallback
from deductdb.rewrite.magic.adornment import (
    Adornment,
    Demand,
    Mode,
    all_listed,
    bound_columns,
    bound_only_at,
)
from deductdb.rewrite.magic.context import MagicContext
from deductdb.rewrite.magic.costs import RELUCTANCE, DemandCosts, DemandEstimate
from deductdb.rewrite.magic.sideways import AdornedCall, SidewaysPassing
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant, Expression, Parameter
from deductdb.values.names import is_generated, user_name
from deductdb.values.show import show_expression

_MOST_COPIES = 6
_MOST_SHARED_COPIES = 4
_MOST_RESTARTS = 8
_CLEAR_GAIN = 4
_COST_OF_A_COPIED_RULE = 300.0
"""Planning and compiling it, spread over the runs of a plan."""


def magic_sets(core: CoreProgram, context: PassContext) -> CoreProgram:
    if not context.options.magic:
        return core
    forced = [*_forced_closures(core, context.options), *context.whole]
    return _transform(MagicContext(core, context.tables), forced, context.notes)[0]


def restrict_to_demanded(core: CoreProgram) -> CoreProgram:
    """The program with each adorned predicate defined, under its old name, as its demanded rows.

    Rules are not factored, so every premise of a demanded row is there too, as provenance needs.
    """
    context = MagicContext(core, stored_cardinalities(core, None), as_written=True)
    program, demands = _transform(context, (), [])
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
    context: MagicContext, full: Collection[str], notes: list[str]
) -> tuple[CoreProgram, list[Demand]]:
    """The transformed program and its demands. The predicates of `full` are not adorned."""
    full = set(full)
    for _ in range(_MOST_RESTARTS):
        result = _Transformation(context, full)
        if not (demands := result.all_demands()):
            break
        # An adorned predicate is not worth deriving beside the full one.
        more = result.needed_in_full.intersection(each.predicate for each in demands)
        program = result.program()
        more = more or set(result.unstratified(program))
        if not more:
            notes += result.notes
            return program, demands
        full |= more
    return context.core, []


@immutable
class _Copy:
    demand: Demand
    estimate: DemandEstimate
    eager: bool
    """Its bindings, and so those that its rules pass on, need not promise a clear gain."""
    caller: str
    """Tells the copies with one adornment apart. It is empty for one that any atom may share."""


class _Transformation:
    """One run from the goals down, given the predicates that must be computed in full."""

    def __init__(self, context: MagicContext, full: Iterable[str]) -> None:
        self.context = context
        self._names = fresh_predicates(context.core)
        self._definitions: dict[str, Definition] = {}
        self._magic_rules: dict[str, dict[Rule, None]] = {}
        self._owners: dict[str, str] = {}
        """The original predicate that each new one was made for."""
        self._queue: deque[_Copy | str] = deque()
        self._copies: dict[str, dict[tuple[Adornment, str], _Copy]] = {}
        self._adorning: _Copy | None = None
        self.needed_in_full: set[str] = set()
        self._full = set(full)
        self.costs = DemandCosts(context, self._full)
        self.notes: list[str] = []
        for goal in context.core.goals:
            self._need_in_full(goal.predicate)
        while self._queue:
            task = self._queue.popleft()
            self._adorning = task if isinstance(task, _Copy) else None
            if isinstance(task, _Copy):
                self._adorn(task)
            else:
                self._add(context.definitions[task], task)

    def all_demands(self) -> list[Demand]:
        return [each.demand for own in self._copies.values() for each in own.values()]

    def program(self) -> CoreProgram:
        definitions = dict(self._definitions)
        for demand in self.all_demands():
            if arity := demand.adornment.count(Mode.LISTED):
                rules = tuple(self._magic_rules[demand.magic])
                definitions[demand.magic] = Definition(demand.magic, arity, rules)
        return prune(replace(self.context.core, definitions=definitions))

    def is_guard(self, predicate: str) -> bool:
        return predicate in self._owners

    def list_of(self, values: Sequence[Expression]) -> str:
        name = self._names.name("values")
        facts = tuple((each.value,) for each in values if isinstance(each, Constant))
        rules = tuple(Rule((each,), ()) for each in values if isinstance(each, Parameter))
        self._definitions[name] = Definition(name, 1, rules, facts)
        self.context.estimate(self._definitions[name])
        return name

    def ask(self, call: AdornedCall) -> Demand | None:
        predicate = call.atom.predicate
        if predicate not in self.context.definitions:
            return None
        copy = None if self.costs.is_free(predicate) else self._copy_for(call)
        if not copy:
            self._need_in_full(predicate)
            return None
        demand = copy.demand
        if Mode.LISTED in demand.adornment:
            rule = call.magic_rule(demand)
            if Atom(demand.magic, rule.head) not in rule.body:
                self._magic_rules[demand.magic][rule] = None
        return demand

    def _need_in_full(self, predicate: str) -> None:
        """What is needed in full goes first, so that no copy is made of it in vain."""
        for name in self.context.strata[predicate].names:
            if name not in self.needed_in_full:
                self.needed_in_full.add(name)
                self._full.add(name)
                self._queue.appendleft(name)

    def _copy_for(self, call: AdornedCall) -> _Copy | None:
        predicate, outer = call.atom.predicate, self._adorning
        if outer and outer.demand.covers(predicate, call.adornment):
            return outer
        estimate = self.costs.cheapest(predicate, call.adornment, call.atom, call.before)
        if not estimate:
            return None
        known = self._copies.setdefault(predicate, {})
        strata = self.context.strata
        recurses = bool(outer and strata[outer.demand.predicate] is strata[predicate])
        adornment, caller = estimate.adornment, ""
        # A magic predicate that two callers share would tie them into one recursion.
        if Mode.LISTED in adornment and outer and recurses:
            caller = outer.caller
        elif Mode.LISTED in adornment:
            caller = canonical_form(call.magic_rule(Demand(predicate, adornment, "")))
        adornment, caller = _within_budget(known, adornment, caller)
        if (adornment, caller) in known:
            return known[adornment, caller]
        eager = call.eager or (call.seeded and predicate in self.context.fallible)
        if not bound_columns(adornment) or not self._pays(predicate, estimate, eager or recurses):
            return None
        demand = Demand(predicate, adornment, self._names.name(predicate))
        estimate = replace(estimate, adornment=adornment)
        copy = known[adornment, caller] = _Copy(demand, estimate, eager, caller)
        self._owners[demand.name] = self._owners[demand.magic] = predicate
        self._magic_rules[demand.magic] = {}
        self.context.statistics.known[demand.magic] = self.costs.magic_statistics(
            predicate, estimate
        )
        self._queue.append(copy)
        return copy

    def _pays(self, predicate: str, estimate: DemandEstimate, eager: bool) -> bool:
        """Whether all the copies of a predicate, with one more, are cheaper than it is in full."""
        copies = self._copies[predicate].values()
        is_first_constant = not copies and Mode.LISTED not in estimate.adornment
        if eager and (is_first_constant or predicate in self.context.fallible):
            return True
        cost = estimate.cost + sum(each.estimate.cost for each in copies)
        full = self.costs.in_full(predicate)
        if eager:
            return cost < full + RELUCTANCE
        rules = (len(copies) + 1) * len(self.context.definitions[predicate].rules)
        return _CLEAR_GAIN * (cost + _COST_OF_A_COPIED_RULE * rules) < full

    def _adorn(self, copy: _Copy) -> None:
        demand = copy.demand
        definition = self.context.rules_for(demand)
        self.notes.append(_describe(demand))
        # Each listed start is followed on its own, while magic sets share work between them.
        apart = copy.estimate.factored or Mode.LISTED not in demand.adornment
        factored = self._factored_rules(definition, demand, apart)
        rules = factored or list(map(demand.restrict, definition.rules))
        aggregates = definition.aggregates and demand.stored(definition.aggregates)
        arity = len(demand.stored(demand.adornment))
        part = Definition(demand.name, arity, tuple(rules), (), aggregates, definition.unlimited)
        if definition.window:
            part = replace(
                part, window=definition.window.keeping(demand.stored(range(definition.arity)))
            )
        self._add(part, demand.predicate, demand)

    def _factored_rules(self, definition: Definition, demand: Demand, apart: bool) -> list[Rule]:
        """The rules of a demand that can be factored, or none. It also adds their helpers."""
        factoring = self.context.factoring(definition, demand)
        if not factoring or not (apart or factoring.operator or factoring.constraints):
            return []
        rules, helpers = factoring.answer_rules(), [factoring.reached_definition()]
        keys_only = factoring.written is not definition
        rounds = keys_only or self.context.may_round(definition, factoring.operator)
        if rounds or factoring.needs_safe_weights:
            fallback = Fallback(definition, demand, factoring, rounds)
            rules = fallback.answer_rules()
            helpers += fallback.helpers()
            self.notes.append(
                f"{demand.name} checks its weights: if their order matters, "
                "the rules as written go over the best paths again"
            )
        for each in factoring.helpers():
            self.context.add(each)
        self._owners.update((each.name, demand.predicate) for each in helpers)
        for each in helpers:
            self.context.estimate(each)
        for each in helpers:
            self._add(each, demand.predicate, demand)
        self.notes.append(
            f"{demand.name} follows {demand.predicate} from its bound end (factoring)"
        )
        return rules

    def _add(self, definition: Definition, owner: str, demand: Demand | None = None) -> None:
        is_query = is_generated(owner) and user_name(owner) == QUERY
        eager = self._adorning.eager if self._adorning else is_query
        # A roll-up must know all its groups before it has any of their rows.
        opaque = self.context.roll_ups.get(owner, ())
        rules = []
        for rule in definition.rules:
            passing = SidewaysPassing(self, demand, opaque, eager)
            rule = replace(rule, body=passing.rewrite(rule.body))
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
        return self.context.strata[self._owners.get(name, name)]


def _within_budget(
    known: Collection[tuple[Adornment, str]], adornment: Adornment, caller: str
) -> tuple[Adornment, str]:
    """The copy that is asked for or, where there are too many, one that more atoms can share."""
    if (adornment, caller) in known or len(known) < _MOST_COPIES:
        return adornment, caller
    adornment = all_listed(adornment)
    shared = [each for each, own in known if not own and each == all_listed(each)]
    if adornment not in shared and len(shared) >= _MOST_SHARED_COPIES:
        looser = (each for each in shared if bound_only_at(adornment, bound_columns(each)) == each)
        unbound = bound_only_at(adornment, ())
        adornment = max(looser, key=lambda each: each.count(Mode.LISTED), default=unbound)
    return adornment, ""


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
