"""Translates a kernel's expressions to LLVM IR."""

import ast
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from deductdb.execution.native.jit import intrinsics
from deductdb.execution.native.jit.function import SYMBOL_PREFIX, Kernel
from deductdb.execution.native.jit.memory import F64, I64, Pointer, Scalar, layout

_INTEGER_OPERATORS: Mapping[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem",
    ast.LShift: "shl", ast.RShift: "ashr", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
}  # fmt: skip
_FLOAT_OPERATORS: Mapping[type, str] = {
    ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv",
}  # fmt: skip
_COMPARISONS: Mapping[type, tuple[str, str]] = {
    ast.Eq: ("eq", "oeq"), ast.NotEq: ("ne", "une"), ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"), ast.Gt: ("sgt", "ogt"), ast.GtE: ("sge", "oge"),
}  # fmt: skip


def ir_type(kind: Any) -> str:
    """Pointers are integers in the IR, and a kernel that returns nothing returns 0."""
    return "double" if kind is float else "i64"


class Operand(NamedTuple):
    text: str
    type: Any

    def __str__(self) -> str:
        return f"{ir_type(self.type)} {self.text}"


class Place(NamedTuple):
    """Somewhere that can be read and assigned to."""

    pointer: str
    type: Any
    stored: Scalar


def constant(value: float) -> Operand:
    if isinstance(value, float):
        return Operand("0x" + struct.pack(">d", value).hex(), float)
    return Operand(str((value + 2**63) % 2**64 - 2**63), int)


class ExpressionTranslator:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.namespace = namespace
        self.variables: dict[str, Place] = {}
        self.stack: list[str] = []
        self.lines: list[str] = []
        self.callees: dict[str, Kernel[..., Any]] = {}
        self._names = 0

    def fresh(self) -> str:
        self._names += 1
        return f"t{self._names}"

    def compute(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def local(self, kind: Any) -> Place:
        name = f"%{self.fresh()}"
        self.stack.append(f"{name} = alloca {ir_type(kind)}")
        return Place(name, kind, F64 if kind is float else I64)

    def jump(self, target: str, then: str | None = None) -> None:
        """Ends the block, and starts the block `then`."""
        self.lines.append(f"br label %{target}\n{then or self.fresh()}:")

    def load(self, place: Place) -> Operand:
        text = self.compute(f"load {place.stored.ir}, ptr {place.pointer}")
        if place.stored.size < 8:
            text = self.compute(f"zext {place.stored.ir} {text} to i64")
        return Operand(text, place.type)

    def store(self, place: Place, value: Operand) -> None:
        text = value.text
        if place.stored.size < 8:
            text = self.compute(f"trunc {value} to {place.stored.ir}")
        self.lines.append(f"store {place.stored.ir} {text}, ptr {place.pointer}")

    def place(self, node: ast.expr) -> Place:
        if isinstance(node, ast.Name):
            return self.variables[node.id]
        address, kind, stored = self._locate(node)
        assert stored is not None
        return Place(self.compute(f"inttoptr i64 {address} to ptr"), kind, stored)

    def _locate(self, node: ast.expr) -> tuple[str, Any, Scalar | None]:
        if isinstance(node, ast.Subscript):
            base = self.value(node.value)
            return self.operate(ast.Add(), base, self.value(node.slice)).text, int, base.type.item
        assert isinstance(node, ast.Attribute)
        base = self.value(node.value)
        if node.attr == "address":
            return base.text, int, None
        field = layout(base.type)[0][node.attr]
        return self.compute(f"add {base}, {field.offset}"), field.type, field.stored

    def branch(self, node: ast.expr, then: str, otherwise: str) -> None:
        """Ends the block with a jump that depends on a test."""
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self.branch(operand, otherwise, then)
            case ast.BoolOp(op=operator, values=[*firsts, last]):
                for first in firsts:
                    onward = self.fresh()
                    both = isinstance(operator, ast.And)
                    self.branch(first, *((onward, otherwise) if both else (then, onward)))
                    self.lines.append(f"{onward}:")
                self.branch(last, then, otherwise)
            case _:
                self.lines.append(f"br i1 {self._test(node)}, label %{then}, label %{otherwise}")

    def _test(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Compare):
            return self.compute(f"icmp ne {self.value(node)}, 0")
        (operator,), (other,) = node.ops, node.comparators
        left, right = self.value(node.left), self.value(other)
        integers, floats = _COMPARISONS[type(operator)]
        test = f"fcmp {floats}" if left.type is float else f"icmp {integers}"
        return self.compute(f"{test} {left}, {right.text}")

    def value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(value=int() | float() as number):
                return constant(number)
            case ast.Name(id=name) if name in self.variables:
                return self.load(self.variables[name])
            case ast.Name(id=name):
                return constant(self.namespace[name])
            case ast.Attribute() | ast.Subscript():
                address, kind, stored = self._locate(node)
                if stored is None:
                    return Operand(address, kind)
                pointer = self.compute(f"inttoptr i64 {address} to ptr")
                return self.load(Place(pointer, kind, stored))
            case ast.BinOp(left=left, op=operator, right=right):
                return self.operate(operator, self.value(left), self.value(right))
            case ast.UnaryOp(op=ast.Invert(), operand=operand):
                return self.operate(ast.BitXor(), self.value(operand), constant(-1))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                value = self.value(operand)
                return self.operate(ast.Sub(), constant(-0.0 if value.type is float else 0), value)
            case ast.Compare():
                return Operand(self.compute(f"zext i1 {self._test(node)} to i64"), int)
            case ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return self._choose(node, ast.Constant(1), ast.Constant(0))
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self._choose(test, then, otherwise)
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self._call(self.namespace[name], arguments)
        raise SyntaxError(f"a kernel cannot hold {ast.unparse(node)}")

    def operate(self, operator: ast.operator, left: Operand, right: Operand) -> Operand:
        if issubclass(left.type, Pointer):
            right = self.operate(ast.Mult(), right, constant(left.type.item_size()))
        names = _FLOAT_OPERATORS if left.type is float else _INTEGER_OPERATORS
        return Operand(self.compute(f"{names[type(operator)]} {left}, {right.text}"), left.type)

    def _choose(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> Operand:
        first, second, end = self.fresh(), self.fresh(), self.fresh()
        self.branch(test, first, second)
        self.lines.append(f"{first}:")
        chosen = self.value(then)
        result = self.local(chosen.type)
        self.store(result, chosen)
        self.jump(end, second)
        self.store(result, self.value(otherwise))
        self.jump(end, end)
        return self.load(result)

    def _call(self, callee: Any, nodes: list[ast.expr]) -> Operand:
        if isinstance(callee, intrinsics.Form):
            return self._form(callee, nodes)
        arguments = [self.value(node) for node in nodes]
        if isinstance(callee, type):
            return Operand(arguments[0].text, callee)
        if isinstance(callee, intrinsics.Intrinsic):
            result = f"%{self.fresh()}"
            self.lines.append(callee.template.format(*(a.text for a in arguments), r=result))
            return Operand(result, callee.result)
        if len(arguments) != len(callee.parameters):
            raise TypeError(f"{callee.name} takes {len(callee.parameters)} arguments")
        self.callees[callee.name] = callee
        return self._invoke(f"@{SYMBOL_PREFIX}{callee.name}", arguments, callee.result)

    def _invoke(self, function: str, arguments: list[Operand], result: Any) -> Operand:
        listed = ", ".join(map(str, arguments))
        return Operand(self.compute(f"call {ir_type(result)} {function}({listed})"), result)

    def _form(self, form: intrinsics.Form, nodes: list[ast.expr]) -> Operand:
        if form is intrinsics.address_of:
            return Operand(self._locate(nodes[0])[0], int)
        if form is intrinsics.call_address:
            function, *arguments = map(self.value, nodes)
            return self._invoke(self.compute(f"inttoptr {function} to ptr"), arguments, int)
        if form is intrinsics.goto or form is intrinsics.label:
            name = ast.literal_eval(nodes[0])
            self.jump(name, name if form is intrinsics.label else None)
            return constant(0)
        kind = self.namespace[ast.unparse(nodes[0])]
        if form is intrinsics.size_of:
            return constant(kind.item_size())
        size = kind.item_size() * int(self.value(nodes[1]).text)
        name = f"%{self.fresh()}"
        self.stack.append(f"{name} = alloca [{size} x i8], align 8")
        return Operand(self.compute(f"ptrtoint ptr {name} to i64"), kind)
