"""Code that goes through the rows of a relation which match what is bound."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from deductdb.execution.native.codegen.scope import BoundValue, KernelScope
from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.relations import (
    Arrangement,
    BandIndex,
    PairRelation,
    Relation,
    RowRelation,
)
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.tasks import PAGE_GRAIN, ROW_GRAIN
from deductdb.immutable import immutable

_SLICES = Extent.new()
"""The extent of a scan of one bitmap, which is split into 64 equal parts whatever its size."""
_SLICES.stop = 64


@immutable
class ScanAccess:
    """One scan, with the values that some of its columns must equal."""

    relation: Relation
    names: Sequence[str | None]
    bound: Mapping[int, BoundValue]
    counted: bool
    """Duplicates matter: each matching row counts, not only each distinct value of the named
    columns."""

    @property
    def used(self) -> list[int]:
        everything = self.counted and isinstance(self.relation, PairRelation)
        used = [column for column, name in enumerate(self.names) if name or everything]
        return used or ([0] if isinstance(self.relation, PairRelation) else [])

    @property
    def fits_sets(self) -> bool:
        """Whether a bitmap map gives the same matches as the rows would."""
        relation, used = self.relation, self.used
        if isinstance(relation, PairRelation):
            return True
        if self.counted and not (relation.is_set and len(used) == len(self.names)):
            return False
        may_hold_floats = any(relation.may_hold_floats[column] for column in used)
        return len(used) in (1, 2) and not may_hold_floats and not relation.native.keeps_best

    @property
    def is_probe(self) -> bool:
        """Whether the scan is only a membership test in a bitmap."""
        return self.fits_sets and len(self.bound) == len(self.used)


class ScanEmitter:
    def __init__(self, out: KernelWriter, scope: KernelScope, execution: ExecutionContext) -> None:
        self._out = out
        self._scope = scope
        self._execution = execution
        self.enumerated: list[BoundValue] = []
        """The columns whose values the loops so far go through."""
        self.repeats = False
        """Those loops may give one combination of values more than once."""

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For the loops of a subquery, which do not multiply the rows outside it."""
        outer = self.enumerated, self.repeats
        self.enumerated = []
        yield
        self.enumerated, self.repeats = outer

    def drive(self, access: ScanAccess, delta: bool, prefer_sets: bool) -> tuple[Extent, int]:
        """Opens the outermost loop. Gives the extent that threads share, and its grain."""
        relation, used = access.relation, access.used
        if isinstance(relation, PairRelation) and delta:
            self._changes(access, relation.arrangement)
            return relation.store.native.delta, ROW_GRAIN
        if isinstance(relation, RowRelation) and (delta or not (prefer_sets and access.fits_sets)):
            number = self._out.count("start", "stop")
            self._out.spend()
            self._row(access, relation, f"data + {number} * {len(access.names)}")
            rows = relation.native
            changed = rows.changed if rows.keeps_best else rows.added
            return changed if delta else rows.visible, ROW_GRAIN
        if len(used) == 1:
            self._slices(access, used[0])
            return _SLICES, 1
        arrangement = self._any_arrangement(access)
        self._pages(access, arrangement, "Words(data.address)", "start", "stop")
        return relation.sets(self._execution, arrangement).pages, PAGE_GRAIN

    def join(self, access: ScanAccess) -> None:
        relation = access.relation
        if isinstance(relation, RowRelation) and not (access.fits_sets and access.bound):
            self._rows(access, relation)
        elif access.is_probe:
            self._intersect(access)
        else:
            self._set(access)

    def join_band(self, access: ScanAccess, index: BandIndex, lower: str, upper: str) -> None:
        """Loops over a superset of the rows within two bounds, each a cell or a null pointer."""
        out = self._out
        bands, rows = out.argument(index.native), out.argument(index.relation.native)
        last = self._last_match(access, index.relation)[0] if access.bound else None
        cursor = out.declare("cursor", "on_stack(BandCursor, 1)")
        last = last or f"{rows}.visible.stop"
        out.line(f"open_band(worker, {bands}, {cursor}, {last}, {lower}, {upper})")
        match = out.let("match", f"next_in_band(worker, {bands}, {cursor})")
        out.loop(match)
        number = out.let("number", f"{match} - 1")
        out.line(f"{match} = next_in_band(worker, {bands}, {cursor})")
        out.spend()
        row = f"Ids({rows}.visible.data) + {number} * {len(access.names)}"
        self._row(access, index.relation, row)

    def exclude(self, access: ScanAccess) -> None:
        """An anti-join by a membership test."""
        member, members = self._probed_set(access)
        word = self._scope.word(member)
        self._scope.narrow(member, f"{word} & LOW_HALF & ~joining_bits({members}, {word})")

    def _bind(self, access: ScanAccess, column: int, binding: BoundValue) -> None:
        self._scope.bindings[access.names[column] or self._out.fresh("#")] = binding
        if column not in access.bound:
            self.enumerated.append(binding)

    def _bind_keys(self, access: ScanAccess) -> None:
        """Binds the key columns to canonical ids, which are all that a bitmap map holds."""
        for column, value in access.bound.items():
            self._bind(
                access,
                column,
                BoundValue(id=self._scope.key(value)) if value.may_hold_floats else value,
            )

    def _sets(self, access: ScanAccess, arrangement: Arrangement) -> str:
        return self._out.argument(access.relation.sets(self._execution, arrangement))

    def _any_arrangement(self, access: ScanAccess) -> Arrangement:
        first, second = access.used
        flipped = access.relation.has_sets((second, first))
        return (
            (second, first)
            if flipped and not access.relation.has_sets((first, second))
            else (first, second)
        )

    def _changes(self, access: ScanAccess, arrangement: Arrangement) -> None:
        out = self._out
        change = out.let("change", f"Change(data.address) + {out.count('start', 'stop')}")
        word = out.let("word", f"{change}.word")
        out.spend()
        out.require(f"{word} & LOW_HALF")
        key, member = arrangement
        if key is not None:
            self._bind(access, key, BoundValue(id=out.let("id", f"{change}.key")))
        self._bind(access, member, BoundValue(word=word))

    def _slices(self, access: ScanAccess, column: int) -> None:
        out = self._out
        members = self._set_at(access, (None, column))
        span = out.let("span", f"span_of({members}) if {members} else 0")
        place = out.count(*(f"{span} * {end} // {_SLICES.stop}" for end in ("start", "stop")))
        word = out.let("word", f"words_of({members})[{place}]")
        out.spend()
        out.require(word)
        self._bind(access, column, BoundValue(word=word))

    def _pages(self, access: ScanAccess, arrangement: Arrangement, pages: str, *span: str) -> None:
        out = self._out
        number = out.count(*span)
        page = out.let("page", f"Bitmap({pages}[{number}])")
        out.spend()
        out.require(page)
        place = out.count("0", "PAGE_KEYS")
        members = out.let("members", f"{page} + {place}")
        out.require(f"{members}.body")
        key, member = arrangement
        self._bind(
            access, key or 0, BoundValue(id=out.let("id", f"{number} << PAGE_BITS | {place}"))
        )
        self._bind(access, member, BoundValue(members=members))

    def _set(self, access: ScanAccess) -> None:
        """Binds a column to a whole bitmap: that of the bound key, or else of each key."""
        out = self._out
        *others, member = (column for column in access.used if column not in access.bound)
        if others:
            arrangement = self._any_arrangement(access)
            pages = out.let("pages", f"{self._sets(access, arrangement)}.pages")
            self._pages(access, arrangement, f"Words({pages}.data)", "0", f"{pages}.stop")
            return
        members = self._set_at(access, (next(iter(access.bound), None), member))
        out.require(members)
        self._bind_keys(access)
        self._bind(access, member, BoundValue(members=members))

    def _set_at(self, access: ScanAccess, arrangement: Arrangement) -> str:
        sets = self._sets(access, arrangement)
        if arrangement[0] is None:
            return self._out.let("members", f"set_at({sets}, 0)")
        key = self._scope.key(access.bound[arrangement[0]])
        return self._out.let("members", f"set_at({sets}, {key}) if {key} else Bitmap(0)")

    def _probed_set(self, access: ScanAccess) -> tuple[BoundValue, str]:
        arrangement: Arrangement = (None, access.used[0])
        if len(access.used) == 2:
            first, second = access.used
            arrangement = max(
                [(first, second), (second, first)], key=lambda each: self._preference(access, each)
            )
        return access.bound[arrangement[1]], self._set_at(access, arrangement)

    def _preference(self, access: ScanAccess, arrangement: Arrangement) -> tuple[bool, ...]:
        """Ranks the arrangements that a membership test could use.

        One that tests 32 values at once is worth building, unless the relation is already bitmaps.
        """
        at_hand = access.relation.has_sets(arrangement)
        is_many = access.bound[arrangement[1]].is_many
        return (
            (at_hand, is_many) if isinstance(access.relation, PairRelation) else (is_many, at_hand)
        )

    def _intersect(self, access: ScanAccess) -> None:
        out = self._out
        member, members = self._probed_set(access)
        out.require(members)
        if member.is_many and not member.word:
            # Of two whole sets, go through the smaller.
            own = member.members
            smaller = out.let("smaller", f"span_of({own}) <= span_of({members})")
            member.members = out.let("members", f"{own} if {smaller} else {members}")
            members = out.let("members", f"{members} if {smaller} else {own}")
        self._scope.narrow(member, f"joining_bits({members}, {self._scope.word(member)})")
        self._bind_keys(access)

    def _rows(self, access: ScanAccess, relation: RowRelation) -> None:
        out = self._out
        ids = f"Ids({out.argument(relation.native)}.visible.data)"
        if not access.bound:
            number = out.count("0", f"{out.argument(relation.native)}.visible.stop")
        else:
            match, index = self._last_match(access, relation)
            out.loop(match)
            number = out.let("number", f"{match} - 1")
            out.line(f"{match} = Ids({index}.earlier.data)[{number}]")
        out.spend()
        self._row(access, relation, f"{ids} + {number} * {len(access.names)}")

    def _last_match(self, access: ScanAccess, relation: RowRelation) -> tuple[str, str]:
        """Looks the bound columns up. Gives the match, and the hash index that it is from."""
        out = self._out
        keys = {column: self._scope.key(value) for column, value in access.bound.items()}
        wanted = out.declare("wanted", f"on_stack(Ids, {len(access.names)})")
        for column, key in keys.items():
            out.require(key)
            out.line(f"{wanted}[{column}] = {key}")
        index = out.argument(relation.index(self._execution, tuple(sorted(keys))))
        return out.let("match", f"last_match(worker, {index}, {wanted})"), index

    def _row(self, access: ScanAccess, relation: RowRelation, address: str) -> None:
        row = self._out.let("row", address)
        self.repeats |= not relation.is_set or any(not access.names[c] for c in relation.key)
        for column in access.used:
            value = self._out.let("id", f"{row}[{column}]")
            self._bind(access, column, BoundValue(relation.may_hold_floats[column], id=value))
