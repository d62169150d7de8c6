"""The clauses of a session: the saved rules, overlaid with its unsaved rules and facts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from deductdb.analysis.check import check_clauses
from deductdb.analysis.sugar.head_aggregates import Grouper, has_rank
from deductdb.analysis.variables import outer_expressions
from deductdb.library.rules.dependencies import Dependencies, used_predicates
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Assignment, Clause, Declaration, Head, Program
from deductdb.values.expressions import Constant, Variable, variable_names

Fingerprint = frozenset[tuple[str, int]]
"""Identifies a group of rules, whatever their order and layout."""


def is_fact(clause: Clause) -> bool:
    return (
        clause.head is not None
        and not clause.body
        and clause.head.columns is None
        and all(isinstance(argument, Constant) for argument in clause.head.arguments)
    )


def group_of(clause: Clause) -> str:
    """Rules are replaced and saved in groups: those of one predicate, or a single constraint."""
    return clause.head.predicate if clause.head else show_clause(clause)


def grouped(clauses: Iterable[Clause]) -> dict[str, list[Clause]]:
    groups = defaultdict(list)
    for clause in clauses:
        groups[group_of(clause)].append(clause)
    return dict(groups)


class Rules:
    """One group's rules, each with its text in a standard layout."""

    def __init__(self, clauses: Iterable[Clause] = ()) -> None:
        self.entries: list[tuple[str, Clause]] = []
        self.texts: Counter[str] = Counter()
        self.signatures: set[Clause] = set()
        """Each distinct head, reduced to its arity and aggregates. New rules must agree."""
        self.extend(clauses)

    def extend(self, clauses: Iterable[Clause]) -> None:
        """Skips rules that are already here, since a repeated rule would double a sum."""
        entries = [(show_clause(clause), clause) for clause in clauses]
        for text, clause in [entry for entry in entries if entry[0] not in self.texts]:
            self.entries.append((text, clause))
            self.texts[text] += 1
            if clause.head:
                self.signatures.add(_signature(clause.head, clause.ordering is not None))

    @property
    def is_constraint(self) -> bool:
        return bool(self.entries) and not self.signatures

    def fingerprint(self) -> Fingerprint:
        return frozenset(self.texts.items())

    def __iter__(self) -> Iterator[Clause]:
        return (clause for _, clause in self.entries)


def _signature(head: Head, ordered: bool) -> Clause:
    """An ordered rule aggregates by itself, so to the others it is a plain one."""
    blank, grouper = Constant(None), Grouper(())
    plain = ordered or any(map(has_rank, head.arguments))
    arguments = (
        each if not plain and grouper.aggregates(each) else blank for each in head.arguments
    )
    signature = Clause(replace(head, arguments=tuple(arguments)), (), head.position)
    names = variable_names(*outer_expressions(signature))
    return replace(signature, body=tuple(Assignment(Variable(name), blank) for name in names))


_NO_RULES = Rules()


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    clause: Clause
    origin: str | None
    """The file that it was read from."""


class Clauses:
    """Each change is checked first, and applied completely or not at all. The caller locks."""

    def __init__(self) -> None:
        self.version = 0
        self.handovers = 0
        """How often a save has moved clauses from the session to the database."""
        self.saved: dict[str, Rules] = {}
        self.own: dict[str, Rules] = {}
        self.facts: dict[str, list[Fact]] = {}
        self.declarations: dict[str, Declaration] = {}
        self.replaced: dict[str, frozenset[Fingerprint]] = {}
        """Groups whose saved rules the session overrides, with the saved versions that it has seen.

        If the database has any other version, saving is a conflict.
        """
        self._origins: dict[str, str | None] = {}
        """The file that last defined each group."""
        self._files: set[str] = set()
        self._dependencies = Dependencies()

    def rules(self, group: str) -> list[Clause]:
        saved, own = self._visible_saved(group), self.own.get(group, _NO_RULES)
        return [*saved, *(clause for text, clause in own.entries if text not in saved.texts)]

    def of(self, group: str) -> list[Clause]:
        return [*(fact.clause for fact in self.facts.get(group, ())), *self.rules(group)]

    def groups(self) -> list[str]:
        return list(dict.fromkeys([*self.saved, *self.own, *self.facts]))

    def program(self) -> Program:
        clauses = tuple(clause for group in self.groups() for clause in self.of(group))
        return Program(clauses, (), tuple(self.declarations.values()))

    def arity(self, name: str) -> int | None:
        if name in self.declarations:
            return len(self.declarations[name].columns)
        clauses = [self.facts[name][0].clause] if name in self.facts else self.rules(name)
        return len(clauses[0].head.arguments) if clauses and clauses[0].head else None

    def arities(self) -> dict[str, int]:
        names = [*self.groups(), *self.declarations]
        return {name: arity for name in names if (arity := self.arity(name)) is not None}

    def constraints(self) -> list[Clause]:
        groups = [name for name, rules in (self.saved | self.own).items() if rules.is_constraint]
        return [clause for group in groups for clause in self.rules(group) if clause.head is None]

    def unsaved_groups(self) -> list[str]:
        """The groups whose rules differ from those saved."""
        return [
            group
            for group in self.own
            if Rules(self.rules(group)).texts != self.saved.get(group, _NO_RULES).texts
        ]

    def add(self, program: Program, replace: bool = False, origin: str | None = None) -> None:
        """With `replace`, first drops the rules that it redefines and all from the same file."""
        facts = grouped(filter(is_fact, program.clauses))
        rules = grouped(clause for clause in program.clauses if not is_fact(clause))
        dropped = set(rules) if replace else set()
        kept_facts = self.facts
        if replace and origin in self._files:
            dropped.update(group for group, file in self._origins.items() if file == origin)
            kept_facts = _without_file(self.facts, origin)
        self._check(program, [*facts, *rules], rules, dropped, kept_facts)

        self.version += 1
        self.facts = kept_facts
        for group in dropped:
            self._replace(group, rules.pop(group, ()), origin)
        for group, clauses in rules.items():
            self.own.setdefault(group, Rules()).extend(clauses)
        for group, clauses in facts.items():
            self.facts.setdefault(group, []).extend(Fact(clause, origin) for clause in clauses)
        self.declarations.update((each.predicate, each) for each in program.declarations)
        if origin is not None:
            self._files.add(origin)

    def remove(self, unwanted: Sequence[Clause]) -> None:
        """Removes clauses by identity, so they must be objects that `of` returned."""
        self.version += 1
        identities = set(map(id, unwanted))
        for group in grouped(unwanted):
            rules = self.rules(group)
            kept = [rule for rule in rules if id(rule) not in identities]
            if len(kept) < len(rules):
                self._replace(group, kept, self._origins.get(group))
            self._drop_facts(group, identities)

    def set_saved(self, clauses: Iterable[Clause]) -> None:
        self.version += 1
        self.saved = {group: Rules(rules) for group, rules in grouped(clauses).items()}
        for rules in self.saved.values():
            for rule in rules:
                self._dependencies.add(rule)

    def forget(
        self, rules: Mapping[str, tuple[Rules, int]], facts: Mapping[str, list[Fact]]
    ) -> None:
        """Drops the session's copies of clauses that were saved.

        Each group comes with its size at the save. One that has changed since is kept.
        """
        self.version += 1
        self.handovers += 1
        for group, (written, count) in rules.items():
            if self.own.get(group) is written and len(written.entries) == count:
                del self.own[group]
                self.replaced.pop(group, None)
            elif group in self.replaced:
                self.replaced[group] = frozenset([self.saved.get(group, _NO_RULES).fingerprint()])
        for name, written_facts in facts.items():
            self._drop_facts(name, {id(fact.clause) for fact in written_facts})

    def restore(self, facts: Mapping[str, list[Fact]]) -> None:
        self.version += 1
        for name, forgotten in facts.items():
            self.facts[name] = [*forgotten, *self.facts.get(name, ())]

    def as_saved(self) -> "Clauses | None":
        """What other sessions see, without the constraints that this one has retracted.

        None if the session has no clauses of its own.
        """
        if not self.facts and not self.own:
            return None
        other = Clauses()
        other.saved = {
            g: rules for g, rules in self.saved.items() if rules.signatures or self.rules(g)
        }
        return other

    def copy(self) -> "Clauses":
        """A copy to try a change on."""
        other = Clauses()
        other.__dict__.update(self.__dict__)
        other.own = {group: Rules(rules) for group, rules in self.own.items()}
        other.facts = {group: list(facts) for group, facts in self.facts.items()}
        other.declarations, other.replaced = dict(self.declarations), dict(self.replaced)
        other._origins, other._files = dict(self._origins), set(self._files)
        return other

    def _drop_facts(self, name: str, identities: set[int]) -> None:
        facts = [fact for fact in self.facts.pop(name, ()) if id(fact.clause) not in identities]
        if facts:
            self.facts[name] = facts

    def _visible_saved(self, group: str) -> Rules:
        return _NO_RULES if group in self.replaced else self.saved.get(group, _NO_RULES)

    def _replace(self, group: str, clauses: Iterable[Clause], origin: str | None) -> None:
        self.own[group] = Rules(clauses)
        self._origins[group] = origin
        self.replaced.setdefault(group, frozenset([self.saved.get(group, _NO_RULES).fingerprint()]))

    def _check(
        self,
        program: Program,
        defined: Iterable[str],
        rules: dict[str, list[Clause]],
        dropped: set[str],
        facts: dict[str, list[Fact]],
    ) -> None:
        """Checks new clauses together with only the existing ones that they could conflict with."""
        new_rules = [rule for group in rules.values() for rule in group]
        for rule in new_rules:
            self._dependencies.add(rule)
        recursive = self._dependencies.restricted_recursion(set(rules)) - dropped
        context = [rule for name in sorted(recursive) for rule in self.rules(name)]
        mentioned = set(defined).union(*map(used_predicates, context + new_rules))
        for name in sorted(mentioned):
            context.extend(fact.clause for fact in facts.get(name, [])[:1])
            if name not in dropped and name not in recursive:
                context += self._visible_saved(name).signatures
                context += self.own.get(name, _NO_RULES).signatures
        declarations = {
            name: self.declarations[name] for name in mentioned & self.declarations.keys()
        }
        declarations.update((each.predicate, each) for each in program.declarations)
        check_clauses(Program((*context, *program.clauses), (), tuple(declarations.values())))


def _without_file(facts: dict[str, list[Fact]], origin: str | None) -> dict[str, list[Fact]]:
    kept = {name: [each for each in rows if each.origin != origin] for name, rows in facts.items()}
    return {name: rows for name, rows in kept.items() if rows}
