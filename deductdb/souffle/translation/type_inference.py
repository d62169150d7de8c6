"""Infers the primitive type (kind) of each expression, and resolves overloaded functors."""

from collections.abc import Iterable
from dataclasses import replace

from deductdb.analysis.variables import Body, FreshNames, map_bodies, map_expressions
from deductdb.errors import Position, ProgramError
from deductdb.souffle.translation.functors import (
    AGGREGATE_OVERLOADS,
    FUNCTORS,
    GENERIC,
    range_literals,
)
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, Schema
from deductdb.syntax.tree import Atom, Condition, Literal, Negation, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.kinds import MAX_INT, MIN_INT


class _TypeVariable:
    """A union-find node. Its root has the primitive types that its class may still take."""

    def __init__(self, possible: Iterable[str] = KINDS) -> None:
        self.possible = [kind for kind in KINDS if kind in possible]
        self.parent: _TypeVariable | None = None

    def root(self) -> "_TypeVariable":
        root = self
        while root.parent:
            root = root.parent
        if root is not self:
            self.parent = root
        return root

    def unify(self, other: "_TypeVariable", position: Position | None) -> None:
        found, needed = self.root(), other.root()
        common = [kind for kind in found.possible if kind in needed.possible]
        if not common:
            raise _mismatch(found.possible, needed.possible, position)
        if found is not needed:
            found.possible, needed.parent = common, found

    def kind(self) -> str:
        return self.root().possible[0]


def _mismatch(found: list[str], needed: list[str], position: Position | None) -> ProgramError:
    converter = {NUMBER: "to_number", FLOAT: "to_float", SYMBOL: "to_string"}[needed[0]]
    message = f"type error: this is a {found[0]}, but a {' or a '.join(needed)} is needed"
    return ProgramError(message, position, f"{converter} converts")


def _kinds_of(constant: Constant) -> list[str]:
    if isinstance(constant.value, str):
        return [SYMBOL]
    return [NUMBER, FLOAT] if isinstance(constant.value, int) else [FLOAT]


def typed_constant(constant: Constant, kind: str) -> Constant:
    if kind not in _kinds_of(constant):
        raise _mismatch(_kinds_of(constant), [kind], constant.position)
    if not isinstance(constant.value, int):
        return constant
    if kind == FLOAT:
        return Constant(float(constant.value), constant.position)
    if not MIN_INT <= constant.value <= MAX_INT:
        raise ProgramError("this number does not fit in 64 bits", constant.position)
    return constant


def typed_rule(head: Atom, body: Body, schema: Schema, fresh: FreshNames) -> tuple[Atom, Body]:
    """The rule with the functions of `deductdb.values` in place of Soufflé's functors."""
    inference = _TypeInference(schema, fresh)
    inference.constrain_all((*body, head))
    generators: list[Literal] = []
    arguments = tuple(inference.expression(each, generators) for each in head.arguments)
    return replace(head, arguments=arguments), (*inference.body(body), *generators)


class _TypeInference:
    def __init__(self, schema: Schema, fresh: FreshNames) -> None:
        self._schema = schema
        self._fresh = fresh
        self._variables: dict[str, _TypeVariable] = {}
        self._instances: dict[int, _TypeVariable] = {}
        """The type variable that selects the overload of each call or constant, by its `id`."""

    def constrain_all(self, body: Body) -> None:
        # Atoms go first, so that an error blames a use of a variable and not its declaration.
        for literal in sorted(body, key=lambda literal: not isinstance(literal, Atom)):
            match literal:
                case Atom(_, arguments):
                    for part, column in zip(arguments, self._schema.types_of(literal), strict=True):
                        self._constrain(part, _TypeVariable([column.kind]))
                case Condition(test):
                    self._infer(test)
                case Negation(inner):
                    self.constrain_all(inner)
                case Reduction(variable, function, value, inner):
                    self.constrain_all(inner)
                    instance = _TypeVariable(AGGREGATE_OVERLOADS[function])
                    self._infer(value).unify(instance, literal.position)
                    instance.unify(self._infer(variable), literal.position)

    def _constrain(self, expression: Expression, needed: _TypeVariable) -> None:
        self._infer(expression).unify(needed, getattr(expression, "position", None))

    def _infer(self, expression: Expression) -> _TypeVariable:
        match expression:
            case Variable(name):
                return self._variables.setdefault(name, _TypeVariable())
            case Call("as", (value, Constant(str(name)) as target)):
                instance = _TypeVariable([self._schema.type(name, target.position).kind])
                self._constrain(value, instance)
                return instance
            case Call():
                return self._infer_call(expression)
        assert isinstance(expression, Constant)
        return self._instances.setdefault(id(expression), _TypeVariable(_kinds_of(expression)))

    def _infer_call(self, call: Call) -> _TypeVariable:
        if call.function == "range":
            kinds, result = [NUMBER, FLOAT], GENERIC
            parameters = (GENERIC,) * min(max(len(call.arguments), 2), 3)
        else:
            functor = FUNCTORS[call.function]
            kinds, result = list(functor.overloads), functor.result
            parameters = (
                (GENERIC,) * len(call.arguments)
                if functor.parameters is None
                else functor.parameters
            )
        if len(parameters) != len(call.arguments):
            name = call.function.lstrip("!")
            message = f"{name} has arity {len(parameters)}, not {len(call.arguments)}"
            raise ProgramError(message, call.position)
        instance = self._instances.setdefault(id(call), _TypeVariable(kinds))
        for argument, kind in zip(call.arguments, parameters, strict=True):
            self._constrain(argument, instance if kind == GENERIC else _TypeVariable([kind]))
        return instance if result == GENERIC else _TypeVariable([result])

    def body(self, body: Body) -> Body:
        literals: list[Literal] = []
        for literal in body:
            literals.append(self._literal(literal, literals))
        return tuple(literals)

    def _literal(self, literal: Literal, generators: list[Literal]) -> Literal:
        if isinstance(literal, Reduction):
            inner = list(self.body(literal.body))
            value = self.expression(literal.value, inner)
            function = AGGREGATE_OVERLOADS[literal.function][self._infer(literal.variable).kind()]
            return replace(literal, function=function, value=value, body=tuple(inner))
        literal = map_expressions(literal, lambda part: self.expression(part, generators))
        return map_bodies(literal, lambda atoms: tuple(self._literal(a, generators) for a in atoms))

    def expression(self, expression: Expression, generators: list[Literal]) -> Expression:
        """Translates it. A `range` becomes a variable, bound by literals added to `generators`."""
        if isinstance(expression, Constant):
            return typed_constant(expression, self._instances[id(expression)].kind())
        if not isinstance(expression, Call):
            return expression
        if expression.function == "as":
            return self.expression(expression.arguments[0], generators)
        arguments = tuple(self.expression(part, generators) for part in expression.arguments)
        kind = self._instances[id(expression)].kind()
        if expression.function == "range":
            variable = Variable(self._fresh.name("range"), expression.position)
            generators += range_literals(variable, kind, arguments, self._fresh)
            return variable
        overload = FUNCTORS[expression.function].overloads[kind]
        built = Call(overload, arguments) if isinstance(overload, str) else overload(*arguments)
        return replace(built, position=expression.position) if isinstance(built, Call) else built
