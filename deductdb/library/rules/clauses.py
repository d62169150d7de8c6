"""The clauses of a session: the saved rules, overlaid with its unsaved rules and facts."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import TypeVar

from deductdb.analysis.check import check_clauses
from deductdb.library.rules.dependencies import Dependencies, used_predicates
from deductdb.library.rules.facts import Fact, Facts, row_key
from deductdb.library.rules.groups import Fingerprint, Rules, group_of, grouped, is_fact
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Clause, Declaration, Program
from deductdb.values.names import user_name

_Entry = TypeVar("_Entry")

_NO_RULES = Rules()


class Clauses:
    """Each change is checked first, and applied completely or not at all. The caller locks."""

    def __init__(self) -> None:
        self.version = 0
        self.reloads = 0
        """How many of those versions came from reading the saved rules."""
        self.handovers = 0
        """How often a save has moved clauses from the session to the database."""
        self.saved: dict[str, Rules] = {}
        self.own: dict[str, Rules] = {}
        self.facts: dict[str, Facts] = {}
        self.declarations: dict[str, Declaration] = {}
        self.replaced: dict[str, frozenset[Fingerprint]] = {}
        """Groups whose saved rules the session overrides, with the saved versions that it has seen.

        If the database has any other version, saving is a conflict.
        """
        self._origins: dict[str, str | None] = {}
        """The file that last defined each group."""
        self._files: set[str] = set()
        self._dependencies = Dependencies()
        self._places: dict[str, int] = {}
        """The order in which groups first came."""
        self._constraints: dict[str, None] = {}
        """Every group that has ever been a constraint."""

    def rules(self, group: str) -> list[Clause]:
        saved, own = self._visible_saved(group), self.own.get(group, _NO_RULES)
        unsaved = (copies for text, copies in own.texts.items() if text not in saved.texts)
        return [*saved, *chain.from_iterable(unsaved)]

    def of(self, group: str) -> list[Clause]:
        return [*(fact.clause for fact in self.facts.get(group, ())), *self.rules(group)]

    def groups(self) -> list[str]:
        return list(dict.fromkeys([*self.saved, *self.own, *self.facts]))

    def program(self) -> Program:
        clauses = tuple(clause for group in self.groups() for clause in self.of(group))
        return Program(clauses, (), tuple(self.declarations.values()))

    def needed_by(self, names: Iterable[str], aliases: Callable[[str], Iterable[str]]) -> Program:
        """The part of the program that these predicates use, directly or not.

        `aliases` gives the other names that one with no clauses may stand for.
        """
        found: dict[str, list[Clause]] = {}
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found[name] = self.of(name)
                rules = self.rules(name)
                if any(rule.weight for rule in rules):
                    return self.program()  # The rules that read it bear on it too.
                pending += (used for rule in rules for used in used_predicates(rule))
                pending += [user_name(name)] if found[name] else aliases(name)

        def place(group: str) -> tuple[bool, bool, int]:
            return group not in self.saved, group not in self.own, self._places.get(group, 0)

        clauses = (clause for group in sorted(found, key=place) for clause in found[group])
        declared = (self.declarations[name] for name in found if name in self.declarations)
        return Program(tuple(clauses), (), tuple(declared))

    def arity(self, name: str) -> int | None:
        if name in self.declarations:
            return len(self.declarations[name].columns)
        clauses = [self.facts[name].first] if name in self.facts else self.rules(name)
        return len(clauses[0].head.arguments) if clauses and clauses[0].head else None

    def arities(self) -> dict[str, int]:
        names = [*self.groups(), *self.declarations]
        return {name: arity for name in names if (arity := self.arity(name)) is not None}

    def constraints(self) -> list[Clause]:
        rules = (clause for group in self._constraints for clause in self.rules(group))
        return [clause for clause in rules if clause.head is None and not clause.weight]

    def has_saved_constraints(self) -> bool:
        return any(self.saved.get(group, _NO_RULES).is_constraint for group in self._constraints)

    def unsaved_groups(self) -> list[str]:
        """The groups whose rules differ from those saved."""
        return [
            group
            for group in self.own
            if Rules(self.rules(group)).fingerprint()
            != self.saved.get(group, _NO_RULES).fingerprint()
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
        for group, clauses in (facts | rules).items():
            self._note(clauses, group)
        for group in dropped:
            self._replace(group, rules.pop(group, ()), origin)
        for group, clauses in rules.items():
            self.own.setdefault(group, Rules()).extend(clauses)
        for group, clauses in facts.items():
            self.facts.setdefault(group, Facts()).extend(Fact(clause, origin) for clause in clauses)
        self.declarations.update((each.predicate, each) for each in program.declarations)
        if origin is not None:
            self._files.add(origin)

    def equal_to(self, pattern: Clause) -> list[Clause]:
        """The facts with its values, or the rules with its text."""
        group = group_of(pattern)
        if is_fact(pattern) and group in self.facts:
            facts = [fact.clause for fact in self.facts[group].equal_to(pattern)]
        else:
            facts = []
        texts = self._texts(pattern)
        saved, own = self._visible_saved(group).texts, self.own.get(group, _NO_RULES).texts
        return facts + [rule for text in texts for rule in saved.get(text, own.get(text, []))]

    def _texts(self, pattern: Clause) -> Iterable[str]:
        if not is_fact(pattern):
            return [show_clause(pattern)]
        # A fact that no table can hold is saved among the rules, perhaps as 1.0 for 1.
        rules = filter(is_fact, self.rules(group_of(pattern)))
        return {show_clause(each): None for each in rules if row_key(each) == row_key(pattern)}

    def remove(self, unwanted: Sequence[Clause]) -> None:
        """Removes these clauses, with every copy of them."""
        self.version += 1
        for group, clauses in grouped(unwanted).items():
            for clause in filter(is_fact, clauses):
                if group in self.facts:
                    self._drop_facts(group, self.facts[group].equal_to(clause))
            saved, own = self._visible_saved(group), self.own.get(group, _NO_RULES)
            texts = map(show_clause, clauses) if saved.texts or own.texts else ()
            for text in [each for each in texts if each in saved.texts or each in own.texts]:
                if group not in self.replaced:
                    self._replace(group, self.rules(group), self._origins.get(group))
                self.own[group].remove(text)

    def substitute(self, changes: Mapping[Clause, Clause]) -> None:
        """Puts a rule in the place of each of these, in the same group and from the same file."""
        self.version += 1
        for group in grouped(changes):
            rules = [changes.get(rule, rule) for rule in self.rules(group)]
            self._replace(group, rules, self._origins.get(group))

    def set_saved(self, clauses: Iterable[Clause]) -> None:
        self.version += 1
        self.reloads += 1
        self.saved = {group: Rules(rules) for group, rules in grouped(clauses).items()}
        for group, rules in self.saved.items():
            self._note(rules, group)
            for rule in rules:
                self._dependencies.add(rule)

    def forget(
        self, rules: Mapping[str, tuple[Rules, int]], facts: Mapping[str, list[Fact]]
    ) -> None:
        """Drops the session's copies of clauses that were saved.

        Each group comes with its count of changes at the save. One that has changed since is kept.
        """
        self.version += 1
        self.handovers += 1
        for group, (written, count) in rules.items():
            if self.own.get(group) is written and written.changes == count:
                del self.own[group]
                self.replaced.pop(group, None)
            elif group in self.replaced:
                self.replaced[group] = frozenset([self.saved.get(group, _NO_RULES).fingerprint()])
        for name, written_facts in facts.items():
            self._drop_facts(name, written_facts)

    def restore(self, facts: Mapping[str, list[Fact]]) -> None:
        self.version += 1
        for name, forgotten in facts.items():
            self.facts[name] = Facts([*forgotten, *self.facts.get(name, ())])

    def as_saved(self) -> "Clauses | None":
        """What other sessions see, without the constraints that this one has retracted.

        None if the session has no clauses of its own.
        """
        if not self.facts and not self.own:
            return None
        other = Clauses()
        other._places, other._constraints = self._places, self._constraints
        other.saved = {
            g: rules for g, rules in self.saved.items() if rules.signatures or self.rules(g)
        }
        return other

    def with_own(self, groups: Container[str]) -> "Clauses":
        """The saved clauses, and the session's own of only these groups. It is for reading."""
        other = Clauses()
        other.saved = self.saved
        other.own = {group: each for group, each in self.own.items() if group in groups}
        other.facts = {group: each for group, each in self.facts.items() if group in groups}
        other.replaced = {group: each for group, each in self.replaced.items() if group in groups}
        other.declarations = {g: each for g, each in self.declarations.items() if g in groups}
        return other

    def copy(self, changing: Program | None = None) -> "Clauses":
        """A copy to try a change on. With `changing`, only that program may be added to it."""
        other = Clauses()
        other.__dict__.update(self.__dict__)
        other.own, other.facts = dict(self.own), dict(self.facts)
        for group in self.groups() if changing is None else grouped(changing.clauses):
            if group in self.own:
                other.own[group] = Rules(self.own[group])
            if group in self.facts:
                other.facts[group] = Facts(self.facts[group])
        other.declarations, other.replaced = dict(self.declarations), dict(self.replaced)
        other._origins, other._files = dict(self._origins), set(self._files)
        return other

    def excerpt(self, groups: Collection[str] | None) -> "Clauses":
        """A copy of the session's own part of these groups, or of all, for `revert`."""
        other = Clauses()
        other.revert(self, groups)
        return other

    def revert(self, earlier: "Clauses", groups: Collection[str] | None) -> None:
        """Makes the session's own part of these groups, or of all, a copy of the earlier one."""
        self.version += 1
        _copy_entries(earlier.own, self.own, groups, Rules)
        _copy_entries(earlier.facts, self.facts, groups, Facts)
        _copy_entries(earlier.replaced, self.replaced, groups)
        _copy_entries(earlier._origins, self._origins, groups)
        _copy_entries(earlier.declarations, self.declarations, groups)

    def without_saved(self) -> "Clauses":
        """A copy for another database, which has saved rules of its own."""
        other = self.copy()
        other.saved, other._dependencies = {}, Dependencies()
        other._places, other._constraints = dict(self._places), dict(self._constraints)
        for rule in chain.from_iterable(other.own.values()):
            other._dependencies.add(rule)
        return other

    def _drop_facts(self, name: str, facts: Iterable[Fact]) -> None:
        if name in self.facts:
            self.facts[name].discard(facts)
            if not self.facts[name]:
                del self.facts[name]

    def _note(self, clauses: Iterable[Clause], group: str) -> None:
        self._places.setdefault(group, len(self._places))
        if any(clause.head is None for clause in islice(clauses, 1)):
            self._constraints[group] = None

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
        facts: dict[str, Facts],
    ) -> None:
        """Checks new clauses together with only the existing ones that they could conflict with."""
        new_rules = [rule for group in rules.values() for rule in group]
        for rule in new_rules:
            self._dependencies.add(rule)
        recursive = self._dependencies.restricted_recursion(set(rules)) - dropped
        context = [rule for name in sorted(recursive) for rule in self.rules(name)]
        mentioned = set(defined).union(*map(used_predicates, context + new_rules))
        for name in sorted(mentioned):
            if name in facts:
                context.append(facts[name].first)
            if name not in dropped and name not in recursive:
                context += self._visible_saved(name).signatures
                context += self.own.get(name, _NO_RULES).signatures
        declarations = {
            name: self.declarations[name] for name in mentioned & self.declarations.keys()
        }
        declarations.update((each.predicate, each) for each in program.declarations)
        check_clauses(Program((*context, *program.clauses), (), tuple(declarations.values())))


def _copy_entries(
    source: Mapping[str, _Entry],
    target: dict[str, _Entry],
    names: Collection[str] | None,
    copy: Callable[[_Entry], _Entry] = lambda entry: entry,
) -> None:
    """Makes the target agree with the source on these names, or on all."""
    for name in {**source, **target} if names is None else names:
        if name in source:
            target[name] = copy(source[name])
        else:
            target.pop(name, None)


def _without_file(facts: dict[str, Facts], origin: str | None) -> dict[str, Facts]:
    kept = {name: Facts(f for f in rows if f.origin != origin) for name, rows in facts.items()}
    return {name: rows for name, rows in kept.items() if rows}
