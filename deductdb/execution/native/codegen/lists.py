"""Code that builds short lists and takes lists apart, on ids and without decoding any value."""

from collections.abc import Callable

from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.runtime.values.lists import NODE_IDS, STRANDS
from deductdb.values.expressions import LIST, PACKED, Call, Constant, Expression
from deductdb.values.functions import is_fallible

KeyOf = Callable[[Expression], str]
"""Gives code for the canonical id of an expression."""


def works_on_ids(call: Call) -> bool:
    match call:
        case Call("value_at" | "plain_at", (_, Constant(int()))) | Call("without_first"):
            return not is_fallible(call)
    short = call.function in (LIST, PACKED) and len(call.arguments) <= STRANDS
    return short and not is_fallible(call)


def id_of_call(out: KernelWriter, call: Call, key_of: KeyOf) -> str:
    """For a call that `works_on_ids`."""
    match call:
        case Call("value_at" | "plain_at", (items, Constant(int(place)))):
            return out.let("id", f"value_at_place(worker, {key_of(items)}, {out.argument(place)})")
        case Call("without_first", (items,)):
            return out.let("id", f"rest_of_list(worker, {key_of(items)})")
    keys = list(map(key_of, call.arguments))
    node = out.declare("node", f"on_stack(Ids, {NODE_IDS})")
    for place, key in enumerate(keys):
        out.line(f"{node}[{place}] = {key}")
    return out.let("id", f"intern_node(worker, LIST, {node}, {len(keys)})")


def truth_of_shape(test: Expression, key_of: KeyOf) -> str | None:
    """Code for a test that a pattern has made, or None if it is not one that works on ids."""
    match test:
        case Call("=" | "<=" as symbol, (Constant(int(count)), Call("list_length", (items,)))) if (
            not is_fallible(items)
        ):
            operator = "==" if symbol == "=" else symbol
            return f"YES * ({count} {operator} length_of_list(worker, {key_of(items)}))"
        case Call("same", (left, right)) if not is_fallible(test):
            return f"YES * ({key_of(left)} == {key_of(right)})"
    return None
