"""Generator shapes for order, limits and ranks, and for aggregates in bodies and expressions."""

from dataclasses import replace

from tests.reference.bodies import Body, chance
from tests.reference.palettes import NUMBER
from tests.reference.programs import RANKS, Atom, Braces, Call, Order, Rule, Total, Var


def some_order(body, row):
    """Keys among the body's variables. A limit always has an order, so one answer is right."""
    rng = body.rng
    variables = list(body.sorts)
    per = [term for term in dict.fromkeys(row) if isinstance(term, Var) and chance(rng, 25)]
    keys = rng.sample(variables, min(len(variables), rng.choice((1, 1, 2))))
    if keys and chance(rng, 15):
        keys[0] = Call("coalesce", (keys[0], body.term(body.sorts[keys[0]])))
    limit = rng.choice((None, 1, 2, 3, 0)) if keys else None
    offset = rng.randint(0, 2) if keys and chance(rng, 25) else None
    return Order(tuple(per), tuple((key, chance(rng, 50)) for key in keys), limit, offset)


def ordered(world, name):
    rng = world.rng
    body = Body(world).add_atom().grow(rng.choice((0, 0, 1, 2)))
    sorts = tuple(body.some_sort() for _ in range(rng.choice((2, 1, 3))))
    row = body.terms(sorts)
    ranks = [Call(function, ()) for function in RANKS if chance(rng, 25)]
    world.sorts[name] = (*sorts, *[NUMBER] * len(ranks))
    rules = [Rule(Atom(name, (*row, *ranks)), tuple(body.literals), some_order(body, row))]
    if chance(rng, 15):
        rules.append(Rule(Atom(name, tuple(map(body.constant, world.sorts[name])))))
    return rules


def _some_total(body):
    """An aggregate over a body's variables, and the sort of its result."""
    rng, palette = body.rng, body.palette
    picking = ("arg_min", "arg_max", *["median"] * ("avg" in palette.aggregates))
    function = rng.choice(palette.aggregates + picking)
    sort = NUMBER if function in ("sum", "avg", "median") else body.some_sort()
    key = [body.term(body.some_sort(), 0)] * function.startswith("arg")
    arguments = () if function == "count" and chance(rng, 60) else (body.term(sort, 0), *key)
    return Total(function, arguments), NUMBER if function.startswith("count") else sort


def computed_totals(world, name):
    """A head of any aggregates, some of them inside expressions, whose columns may be named."""
    rng = world.rng
    body = Body(world).add_atom().grow(rng.choice((0, 0, 1, 2)))
    columns = [(body.term(sort, 0), sort) for sort in [body.some_sort()] * chance(rng, 70)]
    for _ in range(rng.randint(1, 2)):
        total, sort = _some_total(body)
        if chance(rng, 40):
            total = Call(rng.choice(("coalesce", "greatest")), (total, body.constant(sort)))
        columns.append((total, sort))
    terms, world.sorts[name] = zip(*columns, strict=True)
    return [Rule(Atom(name, terms, chance(rng, 30)), tuple(body.literals))]


def totals_in_body(world, name):
    rng = world.rng
    body = Body(world).add_atom().grow(rng.choice((0, 0, 1)), invent=False)
    group = body.some_sort()
    inner = Body(world, body).add_atom()
    for _ in range(rng.choice((0, 0, 1, 2))):
        rng.choice((inner.add_atom, inner.add_negation))()
    total, sort = _some_total(inner)
    if any(isinstance(each, Var) and each in body.sorts for each in total.arguments):
        total, sort = Total("count", ()), NUMBER
    row = (body.term(group, 0), body.fresh(sort))
    body.literals.append(Braces(row[1], total, tuple(inner.literals)))
    world.sorts[name] = (group, sort)
    return [Rule(Atom(name, row), tuple(body.literals))]


def with_ordered_query(program, rng):
    columns = [Var(name) for name in program.columns()]
    if not columns or not chance(rng, 25):
        return program
    # Every column is a key, since the order of a query's columns changes with its printing.
    keys = tuple((each, chance(rng, 50)) for each in rng.sample(columns, len(columns)))
    return replace(program, order=Order((), keys, rng.choice((None, 1, 3)), rng.choice((None, 1))))
