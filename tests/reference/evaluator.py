"""A naive evaluator: nested loops, and each stratum derived afresh until it stops changing."""

import graphlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import product

from tests.reference.meanings import Undefined, aggregate, apply
from tests.reference.programs import RANKS, Atom, Braces, Call, Not, Or, Rule, Total, Var, parts
from tests.reference.windows import window

FAILED = object()
"""The value of a variable whose expression failed. Literals that need it are passed over."""


class TooLarge(Exception):
    """The program needs more steps than a test should spend."""


class Fault(IntEnum):
    NONE = 0
    POSSIBLE = 1
    """The language lets a run report it or not."""
    CERTAIN = 2


@dataclass(frozen=True)
class Outcome:
    columns: tuple
    rows: set | None
    """None where a total meets a cycle."""
    fault: Fault
    sequence: list | None = None
    """The rows in order, if the query asks for one."""


def value(term, binding):
    if isinstance(term, Var):
        return binding[term.name]
    if isinstance(term, Total):
        given = tuple(value(argument, binding) for argument in term.arguments) or (1,)
        return given if len(given) > 1 else given[0]
    if isinstance(term, Call) and term.function == "if":
        test, one, other = term.arguments
        return value(one if solve(test, binding) else other, binding)
    if isinstance(term, Call):
        return apply(term.function, [value(argument, binding) for argument in term.arguments])
    return term


def conjunctions(body):
    """The body multiplied out, with the atoms of each conjunction first, plain ones leading."""
    choices = [
        [part for body in literal.alternatives for part in conjunctions(body)]
        if isinstance(literal, Or)
        else [[literal]]
        for literal in body
    ]
    for choice in product(*choices):
        yield sorted(sum(choice, []), key=_turn)


def _turn(literal):
    return any(map(is_pattern, literal.arguments)) if isinstance(literal, Atom) else 2


def is_pattern(term):
    return isinstance(term, Call) and term.function in ("[]", "[|]")


def match(term, found, binding):
    """Extends the binding so that a part of a pattern equals a value. Null equals null here."""
    if isinstance(term, Var):
        return binding.setdefault(term.name, found) == found
    if not is_pattern(term):
        return value(term, binding) == found
    count = len(term.arguments) - (term.function == "[|]")
    if not isinstance(found, tuple) or len(found) < count:
        return False
    items = found if term.function == "[]" else (*found[:count], found[count:])
    pairs = zip(term.arguments, items, strict=False)
    return len(items) == len(term.arguments) and all(match(*pair, binding) for pair in pairs)


def unify(terms, row, binding):
    binding = dict(binding)
    for term, found in zip(terms, row, strict=True):
        if not isinstance(term, Var):
            if not match(term, found, binding):
                return None
        elif term.name not in binding:
            binding[term.name] = found
        elif found is None or binding[term.name] != found:
            return None
    return binding


@lru_cache(maxsize=1000)
def variables(literal):
    return list(parts(literal, Var))


def solve(call, binding):
    """The extensions of a binding for which a built-in holds."""
    unbound = [term for term in variables(call) if term.name not in binding]
    match call.function, call.arguments:
        case "sum", (total, left, right):
            ways = {left: Call("-", (total, right)), right: Call("-", (total, left))}
            target = unbound[0] if unbound else total
            return solve(Call("=", (target, ways.get(target, Call("+", (left, right))))), binding)
        case "range", (variable, start, stop) if not unbound:
            return [binding] * (binding[variable.name] in range(start, stop))
        case "range", (variable, start, stop):
            return [binding | {variable.name: number} for number in range(start, stop)]
        case "=", (Var(name), pattern) if is_pattern(pattern) and name in binding:
            extended = dict(binding)
            return [extended] * match(pattern, binding[name], extended)
        case "in", (variable, items) if unbound:
            return [binding | {variable.name: each} for each in value(items, binding) or ()]
        case "entry", (items, *terms):
            entries = enumerate(value(items, binding) or (), 1)
            unified = (unify(terms, entry, binding) for entry in entries)
            return [extended for extended in unified if extended is not None]
        case "=", (variable, term) if unbound:
            return [binding | {variable.name: value(term, binding)}]
        case "=" | "!=", (term, None):
            return [binding] * ((value(term, binding) is None) == (call.function == "="))
    return [binding] if value(call, binding) else []


class Evaluator:
    def __init__(self, tables=(), steps=60_000):
        self.relations = {table.name: list(table.rows) for table in tables}
        self.faults = {}
        self.cyclic = False
        self.steps = steps

    def add(self, stratum):
        heads = {rule.head.predicate for rule in stratum}
        functions = {total.function for rule in stratum for total in parts(rule.head, Total)}
        recurses = any(a.predicate in heads for rule in stratum for a in parts(rule.body, Atom))
        if recurses and functions & {"arg_min", "arg_max"}:
            self._add_first_found(*heads, stratum)
        else:
            self._add_fixpoint(stratum)

    def _add_first_found(self, name, rules):
        """Rows end with a key and its value. A group takes the first round with its best key."""

        def derive(rows):
            self.relations[name] = list(rows.values())
            return {row[:-1]: row for row in self._derive(rules, {name}, defaultdict(set))}

        best, first = {}, {}
        while (found := derive(best)).keys() != best.keys():
            best = found
        while len(first) < len(best):
            new = {
                key: row for key, row in derive(first).items() if key in best and key not in first
            }
            if not new or any(None in key for key in new):
                raise TooLarge  # Ties may fall either way, so there is no one answer to expect.
            first |= new
        derive(first)

    def _add_fixpoint(self, stratum):
        stored = {r.head.predicate: self.relations.get(r.head.predicate, []) for r in stratum}
        self.relations |= stored
        changed = True
        while changed:
            needs = defaultdict(set)
            derived = {
                name: self._derive([r for r in stratum if r.head.predicate == name], stored, needs)
                for name in stored
            }
            rows = {name: old + list(derived[name] - set(old)) for name, old in stored.items()}
            changed = any(set(rows[name]) != set(self.relations[name]) for name in stored)
            self.relations |= rows
            try:
                graphlib.TopologicalSorter(needs).prepare()
            except graphlib.CycleError:
                self.cyclic, changed = True, False
                self.faults |= dict.fromkeys(stored, Fault.CERTAIN)

    def _derive(self, rules, stratum, needs):
        """One predicate's rows. Notes in `needs` which groups each recursive total reads."""
        name = rules[0].head.predicate
        self.faults[name] = Fault.NONE
        if any(
            isinstance(term, Call) and any(parts(term, Total)) for term in rules[0].head.arguments
        ):
            return set(self._computed(rules[0]))
        head = next((rule.head.arguments for rule in rules if any(parts(rule.head, Total))), ())
        functions = [term.function if isinstance(term, Total) else None for term in head]
        plain, inputs = set(), []
        for rule in rules:
            if rule.order:
                plain.update(self.ordered(rule))
                continue
            add = inputs.append if any(parts(rule.head, Total)) else plain.add
            for row, binding in self._heads(rule):
                add(row)
                for atom in rule.body if {"sum", "count"} & set(functions) else ():
                    if isinstance(atom, Atom) and atom.predicate in stratum:
                        read = [value(term, binding) for term in atom.arguments]
                        needs[name, row[:-1]].add((atom.predicate, tuple(read[:-1])))
        return set(self._totals(name, functions, [*inputs, *plain])) if head else plain

    def ordered(self, rule):
        terms, order = rule.head.arguments, rule.order
        ranks = [term for term in terms if isinstance(term, Call) and term.function in RANKS]
        row = terms[: len(terms) - len(ranks)]
        keys = tuple(key for key, _ in order.keys)
        flat = Rule(Atom(rule.head.predicate, (*order.per, *row, *keys)), rule.body)
        first, second = len(order.per), len(order.per) + len(row)
        matches = [(r[:first], r[first:second], r[second:]) for r, _ in self._heads(flat)]
        kept = window(order, matches)
        return [(*own, *(places[term.function] for term in ranks)) for own, places in kept]

    def _computed(self, rule):
        """The rows of a lone rule whose head has aggregates as the first arguments of calls."""
        name, terms = rule.head.predicate, rule.head.arguments
        inner = tuple(next(parts(term, Total), term) for term in terms)
        inputs = [row for row, _ in self._heads(Rule(Atom(name, inner), rule.body))]
        functions = [term.function if isinstance(term, Total) else None for term in inner]
        for row in self._totals(name, functions, inputs):
            yield tuple(
                found if term is own else apply(term.function, [found, *term.arguments[1:]])
                for term, own, found in zip(terms, inner, row, strict=True)
            )

    def _heads(self, rule):
        name = rule.head.predicate
        matches, fault = self._matches(rule.body, {})
        self.faults[name] = max(self.faults[name], fault)
        for binding in matches:
            try:
                yield tuple(value(term, binding) for term in rule.head.arguments), binding
            except Undefined:
                self.faults[name] = Fault.CERTAIN

    def _totals(self, name, functions, inputs):
        groups = defaultdict(list, {(): []} if all(functions) else {})
        for row in inputs:
            groups[tuple(v for v, f in zip(row, functions, strict=True) if not f)].append(row)
        for rows in groups.values():
            try:
                yield tuple(
                    aggregate(function, [row[at] for row in rows]) if function else rows[0][at]
                    for at, function in enumerate(functions)
                )
            except Undefined:
                self.faults[name] = Fault.CERTAIN

    def _matches(self, body, outer):
        """Each match as often as an aggregate sees it, and the worst fault among them."""
        matches, worst = Counter(), Fault.NONE
        alternatives = list(conjunctions(body))
        for literals in alternatives:
            found = [(outer, Fault.NONE)]
            for literal in literals:
                found = [
                    (extended, max(fault, further))
                    for binding, fault in found
                    for extended, further in self._extend(literal, binding)
                ]
            worst = max([worst, *(fault for _, fault in found)])
            matches |= Counter(frozenset(b.items()) for b, fault in found if not fault)
        if len(alternatives) > 1:
            self._spend(len(matches) ** 2 // 20)
            matches = Counter({m: n for m, n in matches.items() if not any(m < o for o in matches)})
            worst = min(worst, Fault.POSSIBLE)
        return [dict(match) for match in matches.elements()], worst

    def _extend(self, literal, binding):
        if isinstance(literal, Atom):
            rows = self.relations[literal.predicate]
            self._spend(len(rows) + 1)
            unified = (unify(literal.arguments, row, binding) for row in rows)
            return [(extended, Fault.NONE) for extended in unified if extended is not None]
        self._spend(5)
        names = [variable.name for variable in variables(literal)]
        failed = dict.fromkeys(names, FAILED) | binding
        if any(binding.get(name) is FAILED for name in names):
            return [(failed, Fault.NONE)]
        if isinstance(literal, Braces):
            matches, fault = self._matches(literal.body, binding)
            try:
                total = aggregate(
                    literal.total.function, [value(literal.total, m) for m in matches]
                )
            except Undefined:
                return [(failed, Fault.CERTAIN)]
            return [(binding | {literal.result.name: total}, fault)]
        if isinstance(literal, Not):
            matches, fault = self._matches(literal.body, binding)
            if matches:
                return [(binding, Fault.POSSIBLE)] if fault else []
            return [(binding, fault)]
        try:
            return [(extended, Fault.NONE) for extended in solve(literal, binding)]
        except Undefined:
            return [(failed, Fault.CERTAIN)]

    def _spend(self, steps):
        self.steps -= steps
        if self.steps < 0:
            raise TooLarge


def evaluate(program, parameters):
    evaluator = Evaluator(program.tables, steps=10**7)
    for stratum in program.strata:
        evaluator.add(stratum)
    columns = program.columns()
    names = {variable.name for variable in parts(program.query, Var)}
    named = ((f"${name}" if f"${name}" in names else name, v) for name, v in parameters.items())
    given = [Call("=", (Var(name), constant)) for name, constant in named]
    goal = Rule(Atom("?", tuple(map(Var, columns))), (*given, *program.query), program.order)
    evaluator.add([goal])
    sequence = evaluator.ordered(goal) if program.order else None

    # A fault is certain to be reported only in the query, or in a predicate asked for whole.
    needed = ["?"]
    match program.query:
        case (Atom(predicate, arguments),) if len(columns) == len(arguments) > 0:
            needed.append(predicate)
    if any(rule.order for stratum in (*program.strata, [goal]) for rule in stratum):
        needed = []  # A limit may spare the rows that fail.
    faults = (f if n in needed else min(f, Fault.POSSIBLE) for n, f in evaluator.faults.items())
    rows = None if evaluator.cyclic else set(evaluator.relations["?"])
    return Outcome(columns, rows, max(faults), sequence)
