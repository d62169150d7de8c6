"""Magic sets: constants and parameters travel into the rules, so only what they need is derived.

Each part of a predicate that is asked for becomes a predicate of its own, with exactly the rows
that the whole has there. Negation and aggregates over it therefore see all that they would have.
Where the new rules would recurse through either, that predicate is computed whole instead.
"""

from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import atoms_of, fresh_predicates, has_totals, recursions
from deductdb.analysis.strata import Stratum, dependencies, prune
from deductdb.rewrite.factoring.rounding import Rounding
from deductdb.rewrite.magic.context import Subject
from deductdb.rewrite.magic.demand import Demand, Mode, Pattern, bound_columns, only, unfixed
from deductdb.rewrite.magic.seeds import find_seeds, has_constants
from deductdb.rewrite.magic.sideways import Sideways
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant, Expression, Parameter
from deductdb.values.show import show_expression

_MOST_FIXED_PATTERNS = 6
_MOST_LISTED_PATTERNS = 4
_MOST_ATTEMPTS = 8


def bind_goals(core: CoreProgram, whole: Collection[str], notes: list[str]) -> CoreProgram:
    """The program cut down to what its constants need. The predicates of `whole` are not cut."""
    if not find_seeds(core) and not any(map(has_constants, core.definitions.values())):
        return core
    return cut_down(Subject(core), whole, notes)[0]


def cut_down(
    subject: Subject, whole: Collection[str], notes: list[str]
) -> tuple[CoreProgram, list[Demand]]:
    """The same, with the parts of predicates that it derives."""
    seeds, whole = find_seeds(subject.core), set(whole)
    for _ in range(_MOST_ATTEMPTS):
        attempt = _Attempt(subject, whole, seeds)
        if not attempt.demands:
            break
        # A part of a predicate is not worth deriving beside the whole of it.
        more = attempt.wholes.intersection(attempt.demands)
        program = attempt.program()
        more = more or set(attempt.unstratified(program))
        if not more:
            notes += attempt.notes
            return program, attempt.all_demands()
        whole |= more
    return subject.core, []


class _Attempt:
    """One pass from the goals down, given the predicates that must be computed whole."""

    def __init__(self, subject: Subject, whole: Container[str], seeds: Container[str]) -> None:
        self._subject, self._whole, self._seeds = subject, whole, seeds
        self._names = fresh_predicates(subject.core)
        self._definitions: dict[str, Definition] = {}
        self._magic_rules: dict[str, dict[Rule, None]] = {}
        self._owners: dict[str, str] = {}
        """The predicate of the subject that each new one was made for."""
        self._queue: deque[Demand | str] = deque()
        self.demands: dict[str, dict[Pattern, Demand]] = {}
        self.wholes: set[str] = set()
        self.notes: list[str] = []
        for goal in subject.core.goals:
            self._need_whole(goal.predicate)
        while self._queue:
            task = self._queue.popleft()
            if isinstance(task, Demand):
                self._specialise(task)
            else:
                self._add(subject.definitions[task], task)

    def all_demands(self) -> list[Demand]:
        return [each for own in self.demands.values() for each in own.values()]

    def program(self) -> CoreProgram:
        definitions = dict(self._definitions)
        for demand in self.all_demands():
            if arity := demand.pattern.count(Mode.LISTED):
                rules = tuple(self._magic_rules[demand.magic])
                definitions[demand.magic] = Definition(demand.magic, arity, rules)
        return prune(replace(self._subject.core, definitions=definitions))

    def is_guard(self, predicate: str) -> bool:
        return predicate in self._owners

    def is_seed(self, predicate: str) -> bool:
        return predicate in self._seeds

    def has_rules(self, predicate: str) -> bool:
        definition = self._subject.definitions.get(predicate)
        return bool(definition and definition.rules)

    def list_of(self, values: Sequence[Expression]) -> str:
        name = self._names.name("values")
        facts = tuple((each.value,) for each in values if isinstance(each, Constant))
        rules = tuple(Rule((each,), ()) for each in values if isinstance(each, Parameter))
        self._definitions[name] = Definition(name, 1, rules, facts)
        return name

    def ask(self, predicate: str, pattern: Pattern) -> Demand | None:
        if predicate not in self._subject.definitions:
            return None
        if self.has_rules(predicate) and predicate not in self._whole and bound_columns(pattern):
            pattern = self._affordable(predicate, self._subject.useful_part(predicate, pattern))
            if bound_columns(pattern):
                return self.demands.get(predicate, {}).get(pattern) or self._new(predicate, pattern)
        self._need_whole(predicate)
        return None

    def add_magic_rule(self, demand: Demand, rule: Rule) -> None:
        if Atom(demand.magic, rule.head) not in rule.body:
            self._magic_rules[demand.magic][rule] = None

    def _need_whole(self, predicate: str) -> None:
        if predicate not in self.wholes:
            self.wholes.add(predicate)
            self._queue.append(predicate)

    def _affordable(self, predicate: str, pattern: Pattern) -> Pattern:
        """The pattern, or a looser one where the predicate has been copied often enough."""
        known = self.demands.get(predicate, {})
        listed = [each for each in known if each == unfixed(each)]
        if pattern in known or (pattern != unfixed(pattern) and len(known) < _MOST_FIXED_PATTERNS):
            return pattern
        pattern = unfixed(pattern)
        if pattern in known or len(listed) < _MOST_LISTED_PATTERNS:
            return pattern
        looser = (each for each in listed if only(pattern, bound_columns(each)) == each)
        return max(looser, key=lambda each: each.count(Mode.LISTED), default=only(pattern, ()))

    def _new(self, predicate: str, pattern: Pattern) -> Demand:
        demand = Demand(predicate, pattern, self._names.name(predicate))
        self.demands.setdefault(predicate, {})[pattern] = demand
        self._owners[demand.name] = self._owners[demand.magic] = predicate
        self._magic_rules[demand.magic] = {}
        self._queue.append(demand)
        return demand

    def _specialise(self, demand: Demand) -> None:
        definition = self._subject.rules_for(demand)
        self.notes.append(_describe(demand))
        rules = self._searched(definition, demand) or list(map(demand.restrict, definition.rules))
        aggregates = definition.aggregates and demand.stored(definition.aggregates)
        arity = len(demand.stored(demand.pattern))
        part = Definition(demand.name, arity, tuple(rules), (), aggregates, definition.unlimited)
        self._add(part, demand.predicate, demand)

    def _searched(self, definition: Definition, demand: Demand) -> list[Rule]:
        """The rules of a demand that a search answers, or none."""
        search = self._subject.search(definition, demand)
        if not search:
            return []
        rules, helpers = search.answer_rules(), [search.reached_definition()]
        if self._subject.may_round(definition, search.operator):
            if any(step.regroups for step in search.steps):
                return []
            rounding = Rounding(definition, demand, search)
            rules = rounding.answer_rules()
            helpers += rounding.helpers()
            self.notes.append(
                f"{demand.name} may add floats, whose sums depend on their order: if any round, "
                "the best paths are added up again by the rules as written"
            )
        for each in search.helpers():
            self._subject.add(each)
        self._owners.update((each.name, demand.predicate) for each in helpers)
        for each in helpers:
            self._add(each, demand.predicate, demand)
        self.notes.append(f"{demand.name} is a search from the bound end of {demand.predicate}")
        return rules

    def _add(self, definition: Definition, owner: str, demand: Demand | None = None) -> None:
        given = demand.pattern if demand else ()
        # A roll-up must know all its groups before it has any of their rows.
        opaque = self._subject.roll_ups.get(owner, ())
        rules = []
        for rule in definition.rules:
            rule = replace(rule, body=Sideways(self, given, opaque).rewrite(rule.body))
            rules.append(_without_needless_guard(rule, demand, definition.name) if demand else rule)
        self._definitions[definition.name] = replace(definition, rules=tuple(rules))

    def unstratified(self, program: CoreProgram) -> Iterator[str]:
        """The predicates to compute whole, so that no new recursion needs unfinished rows."""
        for members in recursions(program):
            magic = [name for name in members if name in self._magic_rules]
            unfinished = set(self._read_too_early(members)) if magic else set()
            cut = {self._owners[name] for name in unfinished if name in self._owners}
            if not cut and (unfinished or has_totals(members.values())):
                cut = {self._owners[name] for name in magic}
            yield from cut

    def _read_too_early(self, members: Mapping[str, Definition]) -> Iterable[str]:
        for name, definition in members.items():
            if name in self._magic_rules:
                continue
            for other, negative in dependencies(definition).items():
                if other in members and (
                    negative
                    or (members[other].aggregates and self._origin(other) is not self._origin(name))
                ):
                    yield other

    def _origin(self, name: str) -> Stratum:
        return self._subject.strata[self._owners.get(name, name)]


def _without_needless_guard(rule: Rule, demand: Demand, name: str) -> Rule:
    """A rule that takes its listed columns from the demand's own rows needs no guard."""
    pattern = demand.stored(demand.pattern)
    listed = [index for index, binding in enumerate(pattern) if binding is Mode.LISTED]
    if name != demand.name or not atoms_of(rule.body[:1], [demand.magic]):
        return rule
    for atom in atoms_of(rule.body, [name]):
        if all(atom.arguments[index] == rule.head[index] for index in listed):
            return replace(rule, body=rule.body[1 + len(listed) :])
    return rule


def _describe(demand: Demand) -> str:
    shown = (
        each.value if isinstance(each, Mode) else show_expression(each) for each in demand.pattern
    )
    listed = f", for each ? that {demand.magic} lists" if Mode.LISTED in demand.pattern else ""
    return f"{demand.name} holds only {demand.predicate}({', '.join(shown)}){listed} (magic sets)"
