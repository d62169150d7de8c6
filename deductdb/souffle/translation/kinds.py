"""Infers whether each expression is a number, a float or a symbol, and picks its functors."""

from collections.abc import Iterable
from dataclasses import replace

from deductdb.analysis.variables import Body, FreshNames, map_bodies, map_expressions
from deductdb.errors import Position, ProgramError
from deductdb.souffle.translation.functors import AGGREGATES, FUNCTORS, OWN, range_literals
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, Schema
from deductdb.syntax.tree import Atom, Condition, Literal, Negation, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.kinds import MAX_INT, MIN_INT


class _Unknown:
    """The kinds still possible for some expressions that must all have the same one."""

    def __init__(self, possible: Iterable[str] = KINDS) -> None:
        self.possible = [kind for kind in KINDS if kind in possible]
        self.merged_into: _Unknown | None = None

    def root(self) -> "_Unknown":
        root = self
        while root.merged_into:
            root = root.merged_into
        if root is not self:
            self.merged_into = root
        return root

    def require(self, other: "_Unknown", position: Position | None) -> None:
        found, needed = self.root(), other.root()
        common = [kind for kind in found.possible if kind in needed.possible]
        if not common:
            raise _mismatch(found.possible, needed.possible, position)
        if found is not needed:
            found.possible, needed.merged_into = common, found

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
    typing = _Typing(schema, fresh)
    typing.constrain_all((*body, head))
    generators: list[Literal] = []
    arguments = tuple(typing.expression(each, generators) for each in head.arguments)
    return replace(head, arguments=arguments), (*typing.body(body), *generators)


class _Typing:
    def __init__(self, schema: Schema, fresh: FreshNames) -> None:
        self._schema = schema
        self._fresh = fresh
        self._variables: dict[str, _Unknown] = {}
        self._own: dict[int, _Unknown] = {}
        """For each constant and call, by identity, the kind that decides what it becomes."""

    def constrain_all(self, body: Body) -> None:
        # Atoms go first, so that an error blames a use of a variable and not its declaration.
        for literal in sorted(body, key=lambda literal: not isinstance(literal, Atom)):
            match literal:
                case Atom(_, arguments):
                    for part, column in zip(arguments, self._schema.types_of(literal), strict=True):
                        self._constrain(part, _Unknown([column.kind]))
                case Condition(test):
                    self._infer(test)
                case Negation(inner):
                    self.constrain_all(inner)
                case Reduction(variable, function, value, inner):
                    self.constrain_all(inner)
                    own = _Unknown(AGGREGATES[function])
                    self._infer(value).require(own, literal.position)
                    own.require(self._infer(variable), literal.position)

    def _constrain(self, expression: Expression, needed: _Unknown) -> None:
        self._infer(expression).require(needed, getattr(expression, "position", None))

    def _infer(self, expression: Expression) -> _Unknown:
        match expression:
            case Variable(name):
                return self._variables.setdefault(name, _Unknown())
            case Call("as", (value, Constant(str(name)) as target)):
                own = _Unknown([self._schema.type(name, target.position).kind])
                self._constrain(value, own)
                return own
            case Call():
                return self._infer_call(expression)
        assert isinstance(expression, Constant)
        return self._own.setdefault(id(expression), _Unknown(_kinds_of(expression)))

    def _infer_call(self, call: Call) -> _Unknown:
        if call.function == "range":
            kinds, gives = [NUMBER, FLOAT], OWN
            takes = (OWN,) * min(max(len(call.arguments), 2), 3)
        else:
            functor = FUNCTORS[call.function]
            kinds, gives = list(functor.forms), functor.gives
            takes = (OWN,) * len(call.arguments) if functor.takes is None else functor.takes
        if len(takes) != len(call.arguments):
            message = (
                f"{call.function.lstrip('!')} has arity {len(takes)}, not {len(call.arguments)}"
            )
            raise ProgramError(message, call.position)
        own = self._own.setdefault(id(call), _Unknown(kinds))
        for argument, kind in zip(call.arguments, takes, strict=True):
            self._constrain(argument, own if kind == OWN else _Unknown([kind]))
        return own if gives == OWN else _Unknown([gives])

    def body(self, body: Body) -> Body:
        literals: list[Literal] = []
        for literal in body:
            literals.append(self._literal(literal, literals))
        return tuple(literals)

    def _literal(self, literal: Literal, generators: list[Literal]) -> Literal:
        if isinstance(literal, Reduction):
            inner = list(self.body(literal.body))
            value = self.expression(literal.value, inner)
            function = AGGREGATES[literal.function][self._infer(literal.variable).kind()]
            return replace(literal, function=function, value=value, body=tuple(inner))
        literal = map_expressions(literal, lambda part: self.expression(part, generators))
        return map_bodies(literal, lambda atoms: tuple(self._literal(a, generators) for a in atoms))

    def expression(self, expression: Expression, generators: list[Literal]) -> Expression:
        """A `range` becomes a variable, and what binds that is added to `generators`."""
        if isinstance(expression, Constant):
            return typed_constant(expression, self._own[id(expression)].kind())
        if not isinstance(expression, Call):
            return expression
        if expression.function == "as":
            return self.expression(expression.arguments[0], generators)
        arguments = tuple(self.expression(part, generators) for part in expression.arguments)
        kind = self._own[id(expression)].kind()
        if expression.function == "range":
            variable = Variable(self._fresh.name("range"), expression.position)
            generators += range_literals(variable, kind, arguments, self._fresh)
            return variable
        form = FUNCTORS[expression.function].forms[kind]
        built = Call(form, arguments) if isinstance(form, str) else form(*arguments)
        return replace(built, position=expression.position) if isinstance(built, Call) else built
