"""Writes the LLVM IR of one function: its values, memory accesses and basic blocks."""

import struct
from typing import Any, NamedTuple

from deductdb.execution.native.jit.memory import F64, I64, Scalar

_UNREACHABLE = -1


def ir_type(kind: Any) -> str:
    """Pointers and booleans are integers in the IR, and a kernel without a result returns 0."""
    return "double" if kind is float else "i64"


class Operand(NamedTuple):
    """A register or a literal, with its Python type."""

    text: str
    type: Any
    flag: str | None = None
    """For a comparison, the same value as an `i1`."""

    def __str__(self) -> str:
        return f"{ir_type(self.type)} {self.text}"

    @property
    def literal(self) -> int | None:
        """The value, if it is an integer that is known when compiling."""
        return None if self.type is float or self.text.startswith("%") else int(self.text)


class LValue(NamedTuple):
    """A variable, field or item: something that can be read and assigned to."""

    pointer: str
    type: Any
    stored: Scalar


def constant(value: float) -> Operand:
    if isinstance(value, float):
        return Operand("0x" + struct.pack(">d", value).hex(), float)
    return Operand(str((value + 2**63) % 2**64 - 2**63), bool if isinstance(value, bool) else int)


class IRBuilder:
    """Also does definite assignment analysis, in the same pass.

    A variable is assigned at the start of a block if it is at every jump to that block. Jumps
    backward need no look, as a loop can only add to what was assigned before it.
    """

    def __init__(self) -> None:
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.assigned = 0
        """A bit for each variable that has a value here. All are set in unreachable code."""
        self._assigned_at: dict[str, int] = {}
        self._names = 0

    @property
    def is_reachable(self) -> bool:
        return self.assigned != _UNREACHABLE

    def fresh(self) -> str:
        self._names += 1
        return f"t{self._names}"

    def compute(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def allocate(self, what: str) -> str:
        name = f"%{self.fresh()}"
        self.allocations.append(f"{name} = alloca {what}")
        return name

    def local(self, kind: Any) -> LValue:
        return LValue(self.allocate(ir_type(kind)), kind, F64 if kind is float else I64)

    def load(self, place: LValue) -> Operand:
        text = self.compute(f"load {place.stored.ir}, ptr {place.pointer}")
        if place.stored.size < 8:
            text = self.compute(f"zext {place.stored.ir} {text} to i64")
        return Operand(text, place.type)

    def store(self, place: LValue, value: Operand) -> None:
        text = value.text
        if place.stored.size < 8:
            text = self.compute(f"trunc {value} to {place.stored.ir}")
        self.lines.append(f"store {place.stored.ir} {text}, ptr {place.pointer}")

    def end_block(self, terminator: str, *targets: str) -> None:
        self.lines.append(terminator)
        for target in targets:
            self._assigned_at[target] = self._assigned_at.get(target, _UNREACHABLE) & self.assigned

    def begin_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.assigned = self._assigned_at.pop(label, _UNREACHABLE)

    def jump(self, target: str, then: str | None = None) -> None:
        """Ends the block, and begins the block `then`."""
        self.end_block(f"br label %{target}", target)
        self.begin_block(then or self.fresh())

    def branch_on(self, value: Operand, then: str, otherwise: str) -> None:
        """Ends the block with a jump that depends on the truth of a value."""
        if value.literal is not None:
            target = then if value.literal else otherwise
            self.end_block(f"br label %{target}", target)
            return
        test = f"fcmp une {value}, 0.0" if value.type is float else f"icmp ne {value}, 0"
        flag = value.flag or self.compute(test)
        self.end_block(f"br i1 {flag}, label %{then}, label %{otherwise}", then, otherwise)
