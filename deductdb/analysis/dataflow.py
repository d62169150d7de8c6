"""The worklist solver behind every analysis that follows a property of columns through rules.

An analysis keeps one fact for each key, usually a relation or a column. Its transfer function
says what one rule implies, given the facts so far, and `join` merges that into what is known.
For example, to find the relations that depend on `edge`:

    def transfer(rule, depends):
        yield rule.name, any(depends.get(name) for name in rule.reads)

    solve({"edge": True}, rules, transfer, operator.or_)

The solver notes which keys a rule looks up, and runs it again when one of those changes. So an
analysis may go forward, from bodies to heads, or backward, from heads to bodies.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

Key = TypeVar("Key")
Fact = TypeVar("Fact")
Item = TypeVar("Item")


def solve(
    facts: dict[Key, Fact],
    rules: Iterable[Item],
    transfer: Callable[[Item, Mapping[Key, Fact]], Iterable[tuple[Key, Fact]]],
    join: Callable[[Fact, Fact], Fact],
) -> dict[Key, Fact]:
    """Updates `facts` in place until no rule changes them, and returns them.

    `join(old, new)` must reach a limit after finitely many changes. A key that has no fact yet
    takes the first one as it is. Rules are first run in the order given.
    """
    items = list(rules)
    watched = _WatchedFacts(facts)
    pending = deque(range(len(items)))
    queued = set(pending)
    while pending:
        watched.reader = pending.popleft()
        queued.remove(watched.reader)
        for key, fact in list(transfer(items[watched.reader], watched)):
            if key in facts:
                fact = join(facts[key], fact)
                if fact == facts[key]:
                    continue
            facts[key] = fact
            readers = watched.readers.pop(key, set()) - queued
            pending += sorted(readers)
            queued |= readers
    return facts


def by_column(
    join: Callable[[Fact, Fact], Fact],
) -> Callable[[Iterable[Fact], Iterable[Fact]], tuple[Fact, ...]]:
    """The join for facts that are tuples with an entry for each column of a relation."""
    return lambda old, new: tuple(map(join, old, new))


class _WatchedFacts(Mapping[Key, Fact]):
    """The facts as a transfer function sees them. Each look-up, even of an absent key, is noted."""

    def __init__(self, facts: Mapping[Key, Fact]) -> None:
        self._facts = facts
        self.reader = 0
        self.readers: defaultdict[Key, set[int]] = defaultdict(set)

    def __getitem__(self, key: Key) -> Fact:
        self.readers[key].add(self.reader)
        return self._facts[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)
