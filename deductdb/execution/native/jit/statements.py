"""Translates a whole kernel to LLVM IR."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

from deductdb.execution.native.jit.expressions import (
    ExpressionTranslator,
    Operand,
    constant,
    ir_type,
)
from deductdb.execution.native.jit.function import SYMBOL_PREFIX, Kernel


def declaration(callee: Kernel[..., Any]) -> str:
    parameters = ", ".join(map(ir_type, callee.parameters.values()))
    return f"declare {ir_type(callee.result)} @{SYMBOL_PREFIX}{callee.name}({parameters}) nounwind"


class FunctionTranslator(ExpressionTranslator):
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        super().__init__(namespace)
        self._loops: list[tuple[str, str]] = []
        """For each open loop, where `continue` and `break` go."""

    def translate(
        self,
        name: str,
        parameters: Mapping[str, Any],
        result: Any,
        body: list[ast.stmt],
        inlined: bool = False,
    ) -> str:
        arguments = {name: Operand(f"%_{name}", kind) for name, kind in parameters.items()}
        for parameter, argument in arguments.items():
            self._assign(ast.Name(parameter), argument)
        self._block(body)
        self.lines.append(f"ret {constant(0.0 if result is float else 0)}")
        linkage, inlining = ("internal", "alwaysinline") if inlined else ("", "noinline")
        signature = f"@{SYMBOL_PREFIX}{name}({', '.join(map(str, arguments.values()))})"
        header = f"define {linkage} {ir_type(result)} {signature} {inlining} nounwind {{"
        return "\n".join([header, *self.stack, *self.lines, "}"])

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[target], value=value):
                self._assign(target, self.value(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                operand = self.value(value)
                place = self.place(target)
                self.store(place, self.operate(operator, self.load(place), operand))
            case ast.If(test=ast.Name(id=flag)) if flag not in self.variables:
                # Settled here, so that no symbol of another platform is ever referred to.
                self._block(node.body if self.namespace[flag] else node.orelse)
            case ast.If():
                self._if(node)
            case ast.While(test=test, body=body):
                self._loop(test, body, [])
            case ast.For(target=ast.Name() as counter, iter=ast.Call(args=bounds), body=body):
                self._for(counter, bounds, body)
            case ast.Continue() | ast.Break():
                self.jump(self._loops[-1][isinstance(node, ast.Break)])
            case ast.Return(value=value):
                self.lines.append(f"ret {self.value(value or ast.Constant(0))}\n{self.fresh()}:")
            case ast.Expr(value=ast.Constant()):
                pass
            case ast.Expr(value=value):
                self.value(value)
            case _:
                raise SyntaxError(f"a kernel cannot hold {ast.unparse(node)}")

    def _assign(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = self.local(value.type)
        self.store(self.place(target), value)

    def _if(self, node: ast.If) -> None:
        then, otherwise, end = self.fresh(), self.fresh(), self.fresh()
        self.branch(node.test, then, otherwise)
        self.lines.append(f"{then}:")
        self._block(node.body)
        self.jump(end, otherwise)
        self._block(node.orelse)
        self.jump(end, end)

    def _for(self, counter: ast.Name, bounds: list[ast.expr], body: list[ast.stmt]) -> None:
        start, stop = bounds if len(bounds) == 2 else (ast.Constant(0), *bounds)
        limit = ast.Name(f".{self.fresh()}")
        self._assign(limit, self.value(stop))
        self._assign(counter, self.value(start))
        step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
        self._loop(ast.Compare(counter, [ast.Lt()], [limit]), body, [step])

    def _loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        top, inside, onward, end = (self.fresh() for _ in range(4))
        self.jump(top, top)
        self.branch(test, inside, end)
        self.lines.append(f"{inside}:")
        self._loops.append((onward, end))
        self._block(body)
        self._loops.pop()
        self.jump(onward, onward)
        self._block(step)
        self.jump(top, end)
