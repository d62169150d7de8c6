"""Checks a kernel's statements, and translates the whole function to LLVM IR."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from deductdb.execution.native.jit import intrinsics
from deductdb.execution.native.jit.builder import LValue, Operand, constant, ir_type
from deductdb.execution.native.jit.expressions import ExpressionTranslator, check_type, rejection
from deductdb.execution.native.jit.function import SYMBOL_PREFIX, Kernel


def declaration(callee: Kernel[..., Any]) -> str:
    parameters = ", ".join(map(ir_type, callee.parameters.values()))
    return f"declare {ir_type(callee.result)} @{SYMBOL_PREFIX}{callee.name}({parameters}) nounwind"


def _assigned_names(statements: Iterable[ast.stmt]) -> Iterator[str]:
    for node in statements:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)])
                | ast.AugAssign(target=ast.Name(id=name))
                | ast.For(target=ast.Name(id=name))
            ):
                yield name
        if isinstance(node, ast.If | ast.While | ast.For):
            yield from _assigned_names(node.body + node.orelse)


class FunctionTranslator(ExpressionTranslator):
    def __init__(
        self,
        namespace: Mapping[str, Any],
        parameters: Mapping[str, Any],
        result: Any,
        body: Sequence[ast.stmt],
    ) -> None:
        self._assignments = Counter([*parameters, *_assigned_names(body)])
        super().__init__(namespace, list(self._assignments))
        self._parameters = parameters
        self._result = result
        self._body = body
        self._loops: list[tuple[str, str]] = []
        """For each open loop, where `continue` and `break` go."""
        self._labels: dict[str, int] = {}
        """The labels so far, with the variables that are assigned at each."""
        self._pending_gotos: dict[str, ast.stmt] = {}

    def translate(self, name: str, inlined: bool = False) -> str:
        arguments = []
        for parameter, kind in self._parameters.items():
            arguments.append(Operand(f"%{self.fresh()}", kind))
            self._assign(ast.Name(parameter), arguments[-1])
        self._block(self._body)
        if self._pending_gotos:
            raise rejection(self._pending_gotos.popitem()[1], "there is no such label")
        if self._result and self.is_reachable:
            raise SyntaxError(f"the kernel {name} can end without returning a value")
        self.lines.append("unreachable" if self._result else "ret i64 0")
        linkage, inlining = ("internal", "alwaysinline") if inlined else ("", "noinline")
        signature = f"@{SYMBOL_PREFIX}{name}({', '.join(map(str, arguments))})"
        header = f"define {linkage} {ir_type(self._result)} {signature} {inlining} nounwind {{"
        return "\n".join([header, *self.allocations, *self.lines, "}"])

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[target], value=value):
                self._assign(target, self.value(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                place = self.lvalue(target)
                result = self.operate(node, operator, self.load(place), self.value(value))
                self.store(place, check_type(node, result, place.type))
            case ast.If(test=ast.Name(id=flag)) if flag not in self.local_numbers:
                # Settled here, so that no symbol of another platform is ever referred to.
                self._block(node.body if self.global_named(node.test) else node.orelse)
            case ast.If():
                self._if(node)
            case ast.While() | ast.For():
                self._loop(node)
            case ast.Continue() | ast.Break():
                if not self._loops:
                    raise rejection(node, "it is outside a loop")
                self.jump(self._loops[-1][isinstance(node, ast.Break)])
            case ast.Return():
                self._return(node)
            case ast.Pass() | ast.Expr(value=ast.Constant(value=str())):
                pass
            case ast.Expr(value=ast.Call() as call):
                self._call_statement(node, call)
            case ast.Expr(value=value):
                self.value(value)
            case _:
                raise rejection(node)

    def _assign(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name):
            self.assigned |= 1 << self.local_numbers[target.id]
            # Every use follows the one assignment on all paths, which is all that SSA form asks.
            if self._assignments[target.id] == 1 and value.text.startswith("%"):
                self.registers[target.id] = value
                return
            if target.id not in self.variables:
                self.variables[target.id] = self.local(value.type)
        place = self.lvalue(target)
        self.store(place, check_type(target, value, place.type))

    def _return(self, node: ast.Return) -> None:
        if (node.value is None) != (self._result is None):
            raise rejection(node, "it does not match the kernel's result")
        value = (
            check_type(node, self.value(node.value), self._result) if node.value else constant(0)
        )
        self.end_block(f"ret {value}")
        self.begin_block(self.fresh())

    def _call_statement(self, node: ast.stmt, call: ast.Call) -> None:
        callee = self.global_named(call.func)
        match call:
            case ast.Call(args=[ast.Constant(value=str(name))], keywords=[]) if callee in (
                intrinsics.goto,
                intrinsics.label,
            ):
                block = f"label.{name.encode().hex()}"
                if callee is intrinsics.goto:
                    if name not in self._labels:
                        self._pending_gotos[name] = node
                    elif self._labels[name] & ~self.assigned:
                        raise rejection(node, "a variable may have no value yet at that label")
                    self.jump(block)
                elif name in self._labels:
                    raise rejection(node, "that label has been used")
                else:
                    self._pending_gotos.pop(name, None)
                    self.jump(block, block)
                    self._labels[name] = self.assigned
            case _:
                self.call(call)

    def _if(self, node: ast.If) -> None:
        then, otherwise, end = self.fresh(), self.fresh(), self.fresh()
        self.branch(node.test, then, otherwise)
        self.begin_block(then)
        self._block(node.body)
        self.jump(end, otherwise)
        self._block(node.orelse)
        self.jump(end, end)

    def _range(self, node: ast.For) -> tuple[LValue, Operand]:
        """A counter apart from the loop's variable, which the body may assign to, and its end."""
        match node.iter:
            case ast.Call(func=ast.Name(id="range"), args=[_] | [_, _] as nodes, keywords=[]) if (
                "range" not in self.local_numbers and "range" not in self.namespace
            ):
                bounds = [check_type(node, self.value(bound), int) for bound in nodes]
                counter = self.local(int)
                self.store(counter, bounds[0] if len(bounds) == 2 else constant(0))
                return counter, bounds[-1]
        raise rejection(node, "a loop goes over range(stop) or range(start, stop)")

    def _loop(self, node: ast.While | ast.For) -> None:
        top, inside, onward, end = (self.fresh() for _ in range(4))
        exhausted = self.fresh() if node.orelse else end
        if isinstance(node, ast.While):
            self.jump(top, top)
            self.branch(node.test, inside, exhausted)
            self.begin_block(inside)
        else:
            counter, stop = self._range(node)
            self.jump(top, top)
            number = self.load(counter)
            self.branch_on(self.compare(node, ast.Lt(), number, stop), inside, exhausted)
            self.begin_block(inside)
            self._assign(node.target, number)
        self._loops.append((onward, end))
        self._block(node.body)
        self._loops.pop()
        self.jump(onward, onward)
        if isinstance(node, ast.For):
            self.store(counter, self.operate(node, ast.Add(), self.load(counter), constant(1)))
        self.jump(top, exhausted)
        if node.orelse:
            self._block(node.orelse)
            self.jump(end, end)
