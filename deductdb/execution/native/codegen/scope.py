"""The generated variables that hold each column's value, at a point in a kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.immutable import entity


@entity
class BoundValue:
    """The variables that hold a column's value, in each form that has been computed so far.

    A column that is read from a bitmap first stands for the whole bitmap (`members`), then for one
    word of it (`word`), and becomes a single value (`id`, or decoded as `cell`) only when something
    needs that. So a column that is only copied, or tested against other bitmaps, moves 32 values at
    a time.
    """

    may_hold_floats: bool = False
    members: str | None = None
    word: str | None = None
    id: str | None = None
    cell: str | None = None

    @property
    def is_many(self) -> bool:
        return not (self.id or self.cell)


class KernelScope:
    def __init__(self, writer: KernelWriter) -> None:
        self._out = writer
        self.bindings: dict[str, BoundValue] = {}

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For a subquery. What is bound or loaded inside it is forgotten afterwards."""
        outer = self.bindings
        copies = {binding: replace(binding) for binding in outer.values()}
        self.bindings = {name: copies[binding] for name, binding in outer.items()}
        with self._out.region():
            self._out.count("0", "1")
            yield
        self.bindings = outer

    def word(self, binding: BoundValue) -> str:
        if not binding.is_many:
            return f"word_of({self.key(binding)})"
        if not binding.word:
            out = self._out
            span = out.let("span", f"span_of({binding.members})")
            words = out.let("words", f"words_of({binding.members})")
            out.spend(span)
            binding.word = out.let("word", f"{words}[{out.count('0', span)}]")
            out.require(binding.word)
        return binding.word

    def narrow(self, binding: BoundValue, bits: str) -> None:
        """Keeps only these bits of a binding's word, and drops the row if none is left."""
        kept = self._out.let("bits", bits)
        self._out.require(kept)
        if binding.is_many:
            binding.word = self._out.let("word", f"{binding.word} & ~LOW_HALF | {kept}")

    def single(self, binding: BoundValue) -> None:
        """Opens a loop over the values, if the binding still stands for several."""
        if binding.is_many:
            out = self._out
            word = self.word(binding)
            bits = out.let("bits", f"{word} & LOW_HALF")
            out.loop(bits)
            binding.id = out.let("id", f"first_member({word}, {bits})")
            out.line(f"{bits} &= {bits} - 1")

    def id(self, binding: BoundValue) -> str:
        self.single(binding)
        if not binding.id:
            binding.id = self._out.let("id", f"intern_cell(worker, {binding.cell})")
        return binding.id

    def key(self, binding: BoundValue) -> str:
        """The canonical id, which all equal values share."""
        value = self.id(binding)
        return (
            self._out.let("id", f"canonical_id(worker, {value})")
            if binding.may_hold_floats
            else value
        )

    def cell(self, binding: BoundValue) -> str:
        self.single(binding)
        if not binding.cell:
            binding.cell = self.new_cell()
            self._out.line(f"load_cell(worker, {binding.cell}, {binding.id})")
        return binding.cell

    def new_cell(self) -> str:
        return self._out.declare("cell", "on_stack(Cell, 1)")
