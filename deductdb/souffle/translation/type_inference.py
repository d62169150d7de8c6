"""Infers the kind of each expression, and resolves overloaded functors.

A kind is a primitive type, or the name of a record or an algebraic data type.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from deductdb.analysis.variables import Body, FreshNames
from deductdb.errors import Position, ProgramError
from deductdb.souffle.functions import symbol_of, wrapped
from deductdb.souffle.parser.statements import BRANCH_PREFIX, FUNCTOR_PREFIX, NIL, RECORD
from deductdb.souffle.translation.functors import (
    AGGREGATE_OVERLOADS,
    FUNCTORS,
    GENERIC,
    adapter_name,
    floats_differ,
    in_signed_order,
    range_literals,
    reinterpreted,
)
from deductdb.souffle.translation.records import constructed
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, UNSIGNED, Schema, Type
from deductdb.syntax.tree import Atom, Condition, Literal, Negation, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import MAX_INT, MIN_INT

_CONVERTERS = {NUMBER: "to_number", UNSIGNED: "to_unsigned", FLOAT: "to_float", SYMBOL: "to_string"}


class _TypeVariable:
    """A union-find node. Its root has the kinds that its class may still take, or None for any."""

    __slots__ = ("parent", "possible")

    def __init__(self, possible: Collection[str] | None = None) -> None:
        self.possible = possible
        self.parent: _TypeVariable | None = None

    def root(self) -> "_TypeVariable":
        root = self
        while root.parent:
            root = root.parent
        if root is not self:
            self.parent = root
        return root

    def admits(self, kind: str) -> bool:
        possible = self.root().possible
        return possible is None or kind in possible

    def restrict(self, kinds: Collection[str], position: Position | None) -> None:
        root = self.root()
        if (found := root.possible) is None:
            root.possible = kinds
        elif found != kinds:
            fewer, more = sorted((found, kinds), key=len)
            root.possible = tuple([kind for kind in fewer if kind in more])
            if not root.possible:
                raise _mismatch(found, kinds, position)

    def unify(self, other: "_TypeVariable", position: Position | None) -> None:
        found, needed = self.root(), other.root()
        if found is not needed:
            if needed.possible is not None:
                found.restrict(needed.possible, position)
            needed.parent = found

    def kind(self) -> str:
        """Where several remain, a number goes before an unsigned, and that before a float."""
        return next(iter(self.root().possible or KINDS))

    def is_known(self) -> bool:
        return len(self.root().possible or ()) == 1 and self.kind() != RECORD


def _mismatch(
    found: Collection[str], needed: Collection[str], position: Position | None
) -> ProgramError:
    def named(kinds: Collection[str]) -> str:
        if RECORD in kinds:
            return "a record"
        return " or ".join(f"{'an' if kind == UNSIGNED else 'a'} {kind}" for kind in kinds)

    given, wanted = next(iter(found)), next(iter(needed))
    hint = f"{_CONVERTERS[wanted]} converts" if {given, wanted} <= set(KINDS) else None
    message = f"type error: this is {named([given])}, but {named(needed)} is needed"
    return ProgramError(message, position, hint)


def _kinds_of(constant: Constant) -> tuple[str, ...]:
    if not isinstance(constant.value, int):
        return (SYMBOL,) if isinstance(constant.value, str) else (FLOAT,)
    return (NUMBER, FLOAT) if constant.value < 0 else (NUMBER, UNSIGNED, FLOAT)


def typed_constant(constant: Constant, kind: str) -> Constant:
    value, at = constant.value, constant.position
    if kind not in _kinds_of(constant):
        raise _mismatch(_kinds_of(constant), [kind], at)
    if isinstance(value, str):
        return constant if value.isascii() else Constant(symbol_of(value), at)
    if not isinstance(value, int):
        return constant
    if kind == FLOAT:
        return Constant(float(value), at)
    if MIN_INT <= value <= MAX_INT:
        return constant
    if kind == UNSIGNED and value < 2**64:
        return Constant(wrapped(value), at)
    raise ProgramError(f"this {kind} does not fit in 64 bits", at)


class TypedRule:
    """The kinds in one rule, which has no disjunction."""

    def __init__(self, head: Atom, body: Body, schema: Schema, fresh: FreshNames) -> None:
        self._head, self._literals, self._schema, self._fresh = head, body, schema, fresh
        self._variables: dict[str, _TypeVariable] = {}
        self._instances: dict[int, _TypeVariable] = {}
        """The type variable that selects the overload of each call or constant, by its `id`."""
        self._records: list[Call] = []
        """Those whose fields are not yet constrained, since their type is not yet known."""
        self._casts: list[tuple[_TypeVariable, str]] = []
        self._constrain_all((*body, head))
        self._settle()

    def translated(self) -> tuple[tuple[Expression, ...], Body]:
        """The head's arguments and the body, with deductdb's functions for Soufflé's functors."""
        generators: list[Literal] = []
        arguments = tuple([self._expression(each, generators) for each in self._head.arguments])
        return arguments, (*self._body(self._literals), *generators)

    def field_types(self, call: Call) -> Sequence[Type]:
        """The declared types of the arguments of a record or a branch. Other calls have none."""
        if call.function.startswith(BRANCH_PREFIX):
            return self._schema.branch(call.function[1:], call.position).types
        if call.function == RECORD and (instance := self._instances[id(call)]).is_known():
            return self._schema.records[instance.kind()].types
        return ()

    def _constrain_all(self, body: Body) -> None:
        # Atoms go first, so that an error blames a use of a variable and not its declaration.
        for atom in body:
            if isinstance(atom, Atom):
                self._constrain_each(atom.arguments, self._schema.types_of(atom))
        for literal in body:
            match literal:
                case Condition(test):
                    self._infer(test)
                case Negation(inner):
                    self._constrain_all(inner)
                case Reduction(variable, function, value, inner):
                    self._constrain_all(inner)
                    instance = _TypeVariable(tuple(AGGREGATE_OVERLOADS[function]))
                    self._infer(value).unify(instance, literal.position)
                    instance.unify(self._infer(variable), literal.position)

    def _constrain_each(self, parts: Sequence[Expression], types: Sequence[Type]) -> None:
        for part, declared in zip(parts, types, strict=True):
            self._infer(part).restrict((declared.kind,), getattr(part, "position", None))

    def _settle(self) -> None:
        """Passes the types of records on to their fields, and then decides what is left open."""
        while self._records or self._casts:
            waiting, self._records = self._records, []
            known: list[Call] = []
            for record in waiting:
                (known if self._instances[id(record)].is_known() else self._records).append(record)
            for record in known:
                kind = self._instances[id(record)].kind()
                self._constrain_fields(record, kind, self.field_types(record))
            if known:
                continue
            if not self._casts:
                return
            # In `as(1, unsigned)` the constant is of that type already.
            value, kind = self._casts.pop()
            if value.admits(kind):
                value.restrict((kind,), None)

    def _constrain_fields(self, call: Call, name: str, types: Sequence[Type]) -> None:
        if len(types) != len(call.arguments):
            message = f"{name} has arity {len(types)}, not {len(call.arguments)}"
            raise ProgramError(message, call.position)
        self._constrain_each(call.arguments, types)

    def _infer(self, expression: Expression) -> _TypeVariable:
        if isinstance(expression, Variable):
            found = self._variables.get(expression.name)
            return found or self._variables.setdefault(expression.name, _TypeVariable())
        if isinstance(expression, Call):
            return self._infer_call(expression)
        assert isinstance(expression, Constant)
        return self._instance(expression, _kinds_of(expression))

    def _instance(self, expression: Expression, kinds: Collection[str] | None) -> _TypeVariable:
        return self._instances.setdefault(id(expression), _TypeVariable(kinds))

    def _infer_call(self, call: Call) -> _TypeVariable:
        function, arguments, at = call.function, call.arguments, call.position
        if function in FUNCTORS or function == "range":
            return self._infer_functor(call)
        if function in ("=", "!="):
            left, right = map(self._infer, arguments)
            right.unify(left, getattr(arguments[1], "position", at))
            self._instances[id(call)] = left
            return _TypeVariable((NUMBER,))
        if function in (RECORD, NIL):
            if function == RECORD and id(call) not in self._instances:
                self._records.append(call)
                for argument in arguments:
                    self._infer(argument)
            return self._instance(call, self._schema.record_kinds)
        if function.startswith(BRANCH_PREFIX):
            branch = self._schema.branch(function[1:], at)
            return self._infer_declared(call, branch.types, branch.kind)
        if function.startswith(FUNCTOR_PREFIX):
            signature = self._schema.functor(function[1:], at)
            return self._infer_declared(call, signature.parameters, signature.result.kind)
        if function == "ord" and len(arguments) != 1:
            raise ProgramError(f"ord has arity 1, not {len(arguments)}", at)
        value = self._instances[id(call)] = self._infer(arguments[0])
        if function == "as":
            self._casts.append((value, self._result_of_cast(call)))
        return _TypeVariable((self._result_of_cast(call),))

    def _result_of_cast(self, call: Call) -> str:
        match call.arguments:
            case (_, Constant(str(name), at)):
                return self._schema.type(name, at).kind
        return NUMBER

    def _infer_declared(self, call: Call, types: Sequence[Type], result: str) -> _TypeVariable:
        if id(call) not in self._instances:
            self._constrain_fields(call, call.function, types)
        return self._instance(call, (result,))

    def _infer_functor(self, call: Call) -> _TypeVariable:
        parameters: Sequence[str] | None
        if call.function == "range":
            kinds: tuple[str, ...] = (NUMBER, UNSIGNED, FLOAT)
            parameters, result = (GENERIC,) * min(max(len(call.arguments), 2), 3), GENERIC
        else:
            functor = FUNCTORS[call.function]
            kinds, parameters, result = tuple(functor.overloads), functor.parameters, functor.result
        if parameters is None:
            parameters = (GENERIC,) * len(call.arguments)
        if len(parameters) != len(call.arguments):
            name = call.function.lstrip("!")
            message = f"{name} has arity {len(parameters)}, not {len(call.arguments)}"
            raise ProgramError(message, call.position)
        instance = self._instance(call, kinds)
        for argument, kind in zip(call.arguments, parameters, strict=True):
            needed = instance if kind == GENERIC else _TypeVariable((kind,))
            self._infer(argument).unify(needed, getattr(argument, "position", None))
        return instance if result == GENERIC else _TypeVariable((result,))

    def _body(self, body: Body) -> Body:
        literals: list[Literal] = []
        for literal in body:
            translated = list(self._literal(literal, literals))
            literals += translated
        return tuple(literals)

    def _literal(self, literal: Literal, generators: list[Literal]) -> Iterator[Literal]:
        at = literal.position
        match literal:
            case Atom(predicate, arguments):
                parts = tuple([self._expression(each, generators) for each in arguments])
                yield Atom(predicate, parts, None, at)
            case Condition(test):
                match test := self._expression(test, generators):
                    case Call("and", (written, added)):
                        yield from (Condition(written, at), Condition(added))
                    case _:
                        yield Condition(test, at)
            case Negation(body):
                yield Negation(
                    tuple(e for atom in body for e in self._literal(atom, generators)), at
                )
            case Reduction():
                yield from self._reduction(literal)

    def _reduction(self, literal: Reduction) -> Iterator[Literal]:
        inner = list(self._body(literal.body))
        value = self._expression(literal.value, inner)
        kind = self._infer(literal.variable).kind()
        function = AGGREGATE_OVERLOADS[literal.function][kind]
        if kind != UNSIGNED or literal.function == "sum":
            yield replace(literal, function=function, value=value, body=tuple(inner))
            return
        best = self._fresh.temporary()
        yield Reduction(best, function, in_signed_order(value), tuple(inner), literal.position)
        yield Condition(Call("=", (literal.variable, in_signed_order(best))))

    def _expression(self, expression: Expression, generators: list[Literal]) -> Expression:
        """Translates it. A `range` becomes a variable, bound by literals added to `generators`."""
        if isinstance(expression, Constant):
            return typed_constant(expression, self._instances[id(expression)].kind())
        if not isinstance(expression, Call):
            return expression
        function, at = expression.function, expression.position
        if function in ("as", "ord"):
            value = self._expression(expression.arguments[0], generators)
            kind = self._instances[id(expression)].kind()
            return reinterpreted(value, kind, self._result_of_cast(expression), at)
        arguments = tuple([self._expression(part, generators) for part in expression.arguments])
        if function == "!=" and self._instances[id(expression)].kind() == FLOAT:
            return floats_differ(*arguments, at=at)
        if function in ("=", "!="):
            return Call(function, arguments, at)
        if function in (RECORD, NIL) or function.startswith(BRANCH_PREFIX):
            return constructed(expression, arguments, self.field_types(expression))
        if function.startswith(FUNCTOR_PREFIX):
            return Call(USER_PREFIX + adapter_name(function[1:]), arguments, at)
        kind = self._instances[id(expression)].kind()
        if function == "range":
            variable = Variable(self._fresh.name("range"), at)
            generators += range_literals(variable, kind, arguments, self._fresh)
            return variable
        overload = FUNCTORS[function].overloads[kind]
        if isinstance(overload, str):
            return Call(overload, arguments, at)
        built = overload(*arguments)
        return replace(built, position=at) if isinstance(built, Call) else built
