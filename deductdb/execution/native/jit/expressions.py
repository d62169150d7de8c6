"""Checks the types of a kernel's expressions, and translates them to LLVM IR."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from deductdb.execution.native.jit import intrinsics
from deductdb.execution.native.jit.builder import IRBuilder, LValue, Operand, constant, ir_type
from deductdb.execution.native.jit.function import SYMBOL_PREFIX, Kernel
from deductdb.execution.native.jit.memory import Pointer, Scalar, ScalarArray, Struct, layout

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
_INTEGERS = (int, bool)


def rejection(node: ast.AST, reason: str = "it is not implemented") -> SyntaxError:
    return SyntaxError(f"a kernel cannot hold `{ast.unparse(node).splitlines()[0]}`: {reason}")


def check_type(node: ast.AST, value: Operand, wanted: Any) -> Operand:
    if value.type is not wanted and (value.type, wanted) != (bool, int):
        raise rejection(node, f"{value.type.__name__} where {wanted.__name__} is needed")
    return value


def _is_subclass(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


class ExpressionTranslator(IRBuilder):
    def __init__(self, namespace: Mapping[str, Any], local_names: Sequence[str]) -> None:
        """As in Python, a name that is assigned anywhere in a function is local to all of it."""
        super().__init__()
        self.namespace = namespace
        self.local_numbers = {name: number for number, name in enumerate(local_names)}
        self.variables: dict[str, LValue] = {}
        self.registers: dict[str, Operand] = {}
        """The variables that are assigned in one place only, and so need no memory."""
        self.callees: dict[str, Kernel[..., Any]] = {}

    def global_named(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.Name) or node.id in self.local_numbers:
            raise rejection(node, "the name of a function or type is needed")
        if node.id not in self.namespace:
            raise rejection(node, "the name is not defined")
        return self.namespace[node.id]

    def lvalue(self, node: ast.expr) -> LValue:
        if isinstance(node, ast.Name):
            if node.id in self.registers and self.assigned >> self.local_numbers[node.id] & 1:
                raise rejection(node, "a variable that is assigned only once has no address")
            if (
                node.id not in self.variables
                or not self.assigned >> self.local_numbers[node.id] & 1
            ):
                raise rejection(node, "the variable may have no value yet")
            return self.variables[node.id]
        address, kind, stored = self._locate(node)
        if stored is None:
            raise rejection(node, "it cannot be assigned to")
        return LValue(self.compute(f"inttoptr i64 {address} to ptr"), kind, stored)

    def _locate(self, node: ast.expr) -> tuple[str, Any, Scalar | None]:
        """The address of an item or field, its type, and how it is stored unless it is embedded."""
        if not isinstance(node, ast.Subscript | ast.Attribute):
            raise rejection(node, "a field or an item is needed")
        base = self.value(node.value)
        if isinstance(node, ast.Subscript):
            if not issubclass(base.type, ScalarArray):
                raise rejection(node, f"{base.type.__name__} has no items")
            item = self.operate(node, ast.Add(), base, self.value(node.slice))
            return item.text, int, base.type.item
        if node.attr == "address" and issubclass(base.type, Pointer):
            return base.text, int, None
        field = layout(base.type)[0].get(node.attr) if issubclass(base.type, Struct) else None
        if field is None:
            raise rejection(node, f"{base.type.__name__} has no such field")
        return self.compute(f"add {base}, {field.offset}"), field.type, field.stored

    def branch(self, node: ast.expr, then: str, otherwise: str) -> None:
        """Ends the block with a jump that depends on a test, whose parts may differ in type."""
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self.branch(operand, otherwise, then)
            case ast.BoolOp(op=operator, values=[*firsts, last]):
                for first in firsts:
                    onward = self.fresh()
                    both = isinstance(operator, ast.And)
                    self.branch(first, *((onward, otherwise) if both else (then, onward)))
                    self.begin_block(onward)
                self.branch(last, then, otherwise)
            case _:
                self.branch_on(self.value(node), then, otherwise)

    def value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Name(id=name) if name in self.local_numbers:
                if name in self.registers and self.assigned >> self.local_numbers[name] & 1:
                    return self.registers[name]
                return self.load(self.lvalue(node))
            case ast.Name():
                return _number(node, self.global_named(node))
            case ast.Constant(value=number):
                return _number(node, number)
            case ast.Attribute() | ast.Subscript():
                address, kind, stored = self._locate(node)
                if stored is None:
                    return Operand(address, kind)
                pointer = self.compute(f"inttoptr i64 {address} to ptr")
                return self.load(LValue(pointer, kind, stored))
            case ast.BinOp(left=left, op=operator, right=right):
                return self.operate(node, operator, self.value(left), self.value(right))
            case ast.UnaryOp(op=ast.Invert(), operand=operand):
                return self.operate(node, ast.BitXor(), self.value(operand), constant(-1))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                value = self.value(operand)
                if value.literal is not None and value.type in _INTEGERS:
                    return constant(-value.literal)
                zero = constant(-0.0 if value.type is float else 0)
                return self.operate(node, ast.Sub(), zero, value)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._conditional(
                    ast.IfExp(operand, ast.Constant(False), ast.Constant(True))
                )
            case ast.Compare(left=left, ops=[test], comparators=[right]):
                return self.compare(node, test, self.value(left), self.value(right))
            case ast.BoolOp():
                return self._short_circuit(node)
            case ast.IfExp():
                return self._conditional(node)
            case ast.Call():
                result = self.call(node)
                if result.type is None:
                    raise rejection(node, "it has no value")
                return result
        raise rejection(node)

    def operate(
        self, node: ast.AST, operator: ast.operator, left: Operand, right: Operand
    ) -> Operand:
        names = _FLOAT_OPERATORS if left.type is float else _INTEGER_OPERATORS
        name = names.get(type(operator))
        is_pointer = issubclass(left.type, Pointer)
        if name is None or (is_pointer and name != "add"):
            raise rejection(node, f"{left.type.__name__} has no such operator")
        check_type(node, right, float if left.type is float else int)
        if is_pointer:
            right = self.operate(node, ast.Mult(), right, constant(left.type.item_size()))
        if name in ("shl", "ashr") and not 0 <= (right.literal or 0) < 64:
            raise rejection(node, "a shift must be from 0 to 63")
        if name in ("sdiv", "srem"):
            if right.literal == 0:
                raise rejection(node, "it divides by zero")
            return self._floored(name, left, right)
        kind = left.type
        if kind is bool and not (right.type is bool and name in ("and", "or", "xor")):
            kind = int
        return Operand(self.compute(f"{name} {left}, {right.text}"), kind)

    def _floored(self, instruction: str, left: Operand, right: Operand) -> Operand:
        """LLVM rounds a quotient toward zero, and Python rounds it down."""
        divisor = right.literal or 0
        if divisor > 0 and divisor.bit_count() == 1:
            shifted, masked = (
                f"ashr {left}, {divisor.bit_length() - 1}",
                f"and {left}, {divisor - 1}",
            )
            return Operand(self.compute(shifted if instruction == "sdiv" else masked), int)
        remainder = self.compute(f"srem {left}, {right.text}")
        inexact = self.compute(f"icmp ne i64 {remainder}, 0")
        signs = self.compute(f"xor {left}, {right.text}")
        negative = self.compute(f"icmp slt i64 {signs}, 0")
        rounded_up = self.compute(f"and i1 {inexact}, {negative}")
        truncated, correction = remainder, right
        if instruction == "sdiv":
            truncated, correction = self.compute(f"sdiv {left}, {right.text}"), constant(-1)
        added = self.compute(f"select i1 {rounded_up}, {correction}, i64 0")
        return Operand(self.compute(f"add i64 {truncated}, {added}"), int)

    def compare(self, node: ast.AST, test: ast.cmpop, left: Operand, right: Operand) -> Operand:
        if type(test) not in _COMPARISONS:
            raise rejection(node)
        for side in (left, right):
            check_type(node, side, float if left.type is float else int)
        integers, floats = _COMPARISONS[type(test)]
        instruction = f"fcmp {floats}" if left.type is float else f"icmp {integers}"
        flag = self.compute(f"{instruction} {left}, {right.text}")
        return Operand(self.compute(f"zext i1 {flag} to i64"), bool, flag)

    def _conditional(self, node: ast.IfExp) -> Operand:
        first, second, end = self.fresh(), self.fresh(), self.fresh()
        self.branch(node.test, first, second)
        self.begin_block(first)
        result = self._store_alternative(node, None, self.value(node.body))
        self.jump(end, second)
        result = self._store_alternative(node, result, self.value(node.orelse))
        self.jump(end, end)
        return self.load(result)

    def _short_circuit(self, node: ast.BoolOp) -> Operand:
        """The first operand that decides the matter, or else the last."""
        deciding = isinstance(node.op, ast.Or)
        end, result = self.fresh(), None
        for operand in node.values:
            value, decided, onward = self.value(operand), self.fresh(), self.fresh()
            self.branch_on(value, *((decided, onward) if deciding else (onward, decided)))
            self.begin_block(decided)
            # With constants for booleans, even unoptimised code jumps straight on from the test.
            known = constant(deciding) if value.type is bool else value
            result = self._store_alternative(node, result, known)
            self.jump(end, onward)
        known = constant(not deciding) if value.type is bool else value
        result = self._store_alternative(node, result, known)
        self.jump(end, end)
        return self.load(result)

    def _store_alternative(self, node: ast.AST, result: LValue | None, value: Operand) -> LValue:
        """Stores one of the values that an expression may have, all of which need one type."""
        result = result or self.local(value.type)
        if (result.type, value.type) == (bool, int):
            result = result._replace(type=int)
        self.store(result, check_type(node, value, result.type))
        return result

    def call(self, node: ast.Call) -> Operand:
        callee = self.global_named(node.func)
        if node.keywords:
            raise rejection(node, "arguments are by position only")
        if isinstance(callee, Kernel):
            arguments = self._arguments(node, list(callee.parameters.values()))
            self.callees[callee.name] = callee
            return self._invoke(f"@{SYMBOL_PREFIX}{callee.name}", arguments, callee.result)
        if isinstance(callee, intrinsics.Intrinsic):
            texts = [argument.text for argument in self._arguments(node, callee.parameters)]
            result = f"%{self.fresh()}"
            self.lines.append(callee.template.format(*texts, r=result))
            return Operand(result, callee.result)
        if _is_subclass(callee, Pointer):
            return Operand(self._arguments(node, [int])[0].text, callee)
        return self._special_form(node, callee)

    def _arguments(self, node: ast.Call, types: Sequence[Any]) -> list[Operand]:
        if len(node.args) != len(types):
            raise rejection(node, f"it takes {len(types)} arguments")
        pairs = zip(node.args, types, strict=True)
        return [check_type(node, self.value(argument), kind) for argument, kind in pairs]

    def _invoke(self, function: str, arguments: list[Operand], result: Any) -> Operand:
        listed = ", ".join(map(str, arguments))
        return Operand(self.compute(f"call {ir_type(result)} {function}({listed})"), result)

    def _special_form(self, node: ast.Call, form: object) -> Operand:
        match node.args:
            case [place] if form is intrinsics.address_of:
                return Operand(
                    self.compute(f"ptrtoint ptr {self.lvalue(place).pointer} to i64"), int
                )
            case [address, *rest] if form is intrinsics.call_address:
                function = check_type(node, self.value(address), int)
                arguments = [self.value(argument) for argument in rest]
                if any(argument.type is float for argument in arguments):
                    raise rejection(node, "it takes only integers and pointers")
                return self._invoke(self.compute(f"inttoptr {function} to ptr"), arguments, int)
            case [name] if form is intrinsics.size_of:
                return constant(self._pointer_type(name).item_size())
            case [name, number] if form is intrinsics.on_stack:
                kind = self._pointer_type(name)
                count = check_type(node, self.value(number), int).literal
                if count is None or count < 0:
                    raise rejection(node, "the count must be a constant, and not negative")
                block = self.allocate(f"[{kind.item_size() * count} x i8], align 8")
                return Operand(self.compute(f"ptrtoint ptr {block} to i64"), kind)
        raise rejection(node, "it is not a call of a kernel or an intrinsic with its arguments")

    def _pointer_type(self, node: ast.expr) -> Any:
        kind = self.global_named(node)
        if not _is_subclass(kind, Pointer):
            raise rejection(node, "a pointer type is needed")
        return kind


def _number(node: ast.AST, value: object) -> Operand:
    """An integer may be written as signed or as unsigned."""
    if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**64):
        return constant(value)
    raise rejection(node, "it is not a number of 64 bits")
