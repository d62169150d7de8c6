"""Generator shapes for lists and records.

Each builds them in a predicate of its own, and gives other shapes only numbers and text.
"""

from tests.reference.bodies import Body, chance
from tests.reference.palettes import NUMBER, TEXT
from tests.reference.programs import Atom, Call, Not, Rule, Total, Var, parts

LIST, OTHER, REST = Var("L"), Var("M"), Var("T")


def _call(function, *arguments):
    return Call(function, arguments)


def _written(body, sort, sizes=(2, 1, 3, 0), constants=30):
    return _call("[]", *(body.term(sort, constants) for _ in range(body.rng.choice(sizes))))


def _built(body, sort):
    """A list of values of one sort."""
    rng, items = body.rng, _written(body, sort)
    return rng.choice(
        (
            items,
            items,
            _call("[|]", body.term(sort), items),
            _call("append", items, body.term(sort)),
            _call("concat", items, _written(body, sort)),
            _call("reverse", items),
            _call("index", _call("{}", "b", items, "a", 1), "b"),
            _call("index", _call("[]", 1, items), -1),
        )
    )


def _lists(world, name):
    """The rules of a predicate of a key and a list, and the sorts of the key and the elements."""
    rng, body = world.rng, Body(world).add_atom()
    body.grow(rng.choice((0, 0, 1)), invent=False)
    key, sort = body.some_sort(), body.some_sort()
    items = _built(body, sort)
    if chance(rng, 25):
        items = Total("list", (body.term(sort, 0), *[body.term(key, 0)] * chance(rng, 50)))
    rules = [Rule(Atom(name, (body.term(key, 0), items)), tuple(body.literals))]
    if not isinstance(items, Total) and chance(rng, 40):
        group, longer = Var("K"), _call("append", LIST, body.constant(sort))
        pattern = _call("[|]", Var("#0"), REST)
        shorter = Rule(Atom(name, (group, REST)), (Atom(name, (group, pattern)),))
        bounded = (Atom(name, (group, LIST)), _call("<", _call("length", LIST), 4))
        rules.append(rng.choice((shorter, Rule(Atom(name, (group, longer)), bounded))))
    return rules, key, sort


def _pattern(body, sort):
    """Its parts are new variables, variables that are bound, constants and wildcards."""
    rng = body.rng
    ways = (body.fresh, body.fresh, body.term, lambda _: body.wildcard(), lambda _: None)
    items = [rng.choice(ways)(sort) for _ in range(rng.choice((1, 2, 2, 3)))]
    return _call("[|]", *items, body.wildcard()) if chance(rng, 50) else _call("[]", *items)


def _read(body, source, key, sort):
    """Adds an atom of the predicate of lists, and literals that look into its list."""
    rng, add = body.rng, body.literals.append
    group = body.term(key, 0) if body.bound(key) and chance(rng, 50) else body.fresh(key)
    if chance(rng, 30):
        return add(Atom(source, (group, _pattern(body, sort))))
    add(Atom(source, (group, LIST)))
    has_text = any(domain.sort == TEXT for domain in body.palette.domains)
    match rng.randrange(9 if has_text else 7):
        case 0:
            add(_call("=", LIST, _pattern(body, sort)))
        case 1:
            add(_call("in", body.fresh(sort), LIST))
        case 2:
            test = _call("in", body.term(sort), LIST)
            add(Not((test,)) if chance(rng, 50) else test)
        case 3:
            place = body.fresh(NUMBER) if chance(rng, 70) else rng.randint(0, 2)
            add(_call("entry", LIST, place, rng.choice((body.fresh, body.term))(sort)))
        case 4:
            add(_call("=", body.fresh(sort), _call("index", LIST, rng.randint(-2, 3))))
        case 5:
            add(Atom(source, (body.fresh(key), OTHER)))
            add(_call(rng.choice(("<", "=", ">=", "!=")), LIST, OTHER))
        case 6:
            inner = Body(body.world, body)
            add(Not((Atom(source, (inner.wildcard(), _pattern(inner, sort))),)))
        case 7:
            again = _call("parse_json", _call("to_json", _call("{}", "z", LIST, "y", group)))
            add(_call("=", body.fresh(TEXT), _call("to_json", again)))
        case 8:
            text = _call("join", LIST, rng.choice(("-", "")))
            add(_call("in", body.fresh(TEXT), _call("split", text, rng.choice(("-", "a", "")))))
    return None


def _rule(world, name, body):
    sorts = tuple(body.sorts.values())[-3:]
    row = tuple(body.sorts)[-3:]
    if chance(world.rng, 25):
        row, sorts = (*row[:1], Total("count", ())), (*sorts[:1], NUMBER)
    world.sorts[name] = sorts
    return Rule(Atom(name, row), tuple(body.literals))


def through_lists(world, name):
    rules, key, sort = _lists(world, f"{name}l")
    body = Body(world).add_atom() if chance(world.rng, 50) else Body(world)
    _read(body, f"{name}l", key, sort)
    return [*rules, _rule(world, name, body)]


def in_written_list(world, name):
    rng, body = world.rng, Body(world).add_atom()
    for _ in range(rng.randint(1, 2)):
        sort = body.some_sort()
        items = _written(body, sort, (3, 2, 1, 0), rng.choice((100, 100, 40)))
        test = _call("in", body.fresh(sort) if chance(rng, 30) else body.term(sort, 0), items)
        binds = not any(test.arguments[0] in parts(each, Var) for each in body.literals)
        body.literals.append(Not((test,)) if not binds and chance(rng, 40) else test)
    return [_rule(world, name, body)]
