"""Random programs, grown a stratum at a time and keeping those strata that derive something."""

from dataclasses import replace

from hypothesis import strategies

from tests.reference.bodies import Body, chance
from tests.reference.evaluator import Evaluator, TooLarge
from tests.reference.lists import in_written_list, through_lists
from tests.reference.palettes import EVERY, NUMBER
from tests.reference.programs import Atom, Call, Program, Rule, Table, Total, Var, parts
from tests.reference.reports import computed_totals, ordered, totals_in_body, with_ordered_query

ATTEMPTS = 4
MOST_ROWS = 400


class World:
    """The program so far, with its rows."""

    def __init__(self, rng, palette):
        self.rng, self.palette = rng, palette
        self.sorts, self.tables, self.rows = {}, {}, {}
        self.strata = []

    def some_predicate(self):
        names = list(self.sorts)
        return names[-1] if chance(self.rng, 35) else self.rng.choice(names)

    def add_facts(self, name):
        """A table, inline facts, or a table that facts add to. The first is a graph."""
        rng, arity = self.rng, self.rng.choice((2, 2, 3, 1, 3, 5)) if self.sorts else 2
        domains = [rng.choice(self.palette.domains) for _ in range(arity)]
        if not self.sorts:
            domains[1] = rng.choice([d for d in self.palette.domains if d.sort == domains[0].sort])
        size = 0 if chance(rng, 3) else rng.randint(self.palette.rows // 2, self.palette.rows)
        rows = [tuple(rng.choice(domain.values) for domain in domains) for _ in range(size)]
        rows += rows[: rng.randrange(3)]
        inline = rng.choice((0, 0, 0, len(rows), len(rows), 3))
        self.sorts[name] = tuple(domain.sort for domain in domains)
        self.rows[name] = rows[inline:]
        if inline < len(rows) or not rows:
            indexed = tuple(place for place in range(arity) if chance(rng, 25))
            types = tuple(domain.sql_type for domain in domains)
            self.tables[name] = Table(name, types, tuple(rows[inline:]), indexed)
        facts = [Rule(Atom(name, row)) for row in rows[:inline]]
        self.rows = self._rows_with(facts)
        self.strata.append(tuple(facts))

    def add_stratum(self, name, shape):
        before = self.sorts
        for attempt in range(ATTEMPTS):
            self.sorts = dict(before)
            rules = shape(self, name)
            rows = self._rows_with(rules)
            if rows and len(rows[name]) <= MOST_ROWS and (rows[name] or attempt == ATTEMPTS - 1):
                self.rows = rows
                self.strata.append(tuple(rules))
                return
        self.sorts = before

    def _rows_with(self, rules):
        evaluator = Evaluator()
        evaluator.relations = dict(self.rows)
        try:
            evaluator.add(rules)
        except TooLarge:
            return None
        # Sorted, since the order of a set of text differs between processes.
        return {name: sorted(rows, key=repr) for name, rows in evaluator.relations.items()}

    def program(self):
        query, parameters = self._query(list(self.sorts)[-1])
        needed = {atom.predicate for atom in parts(query, Atom)}
        strata = []
        for stratum in reversed(self.strata):
            if needed & {rule.head.predicate for rule in stratum}:
                needed |= {atom.predicate for atom in parts(stratum, Atom)}
                strata.insert(0, stratum)
        tables = tuple(table for name, table in self.tables.items() if name in needed)
        return Program(tables, tuple(strata), query, parameters, self.rng.randrange(100))

    def _query(self, name):
        """A goal that is free, or bound by constants, by parameters or by other literals."""
        rng, body = self.rng, Body(self)
        sorts = self.sorts[name]
        terms = [body.fresh(sort) for sort in sorts]
        rows = [rng.choice(self.rows[name] or [tuple(map(body.constant, sorts))]) for _ in "ab"]
        parameters = ({}, {})
        for place in range(len(terms)) if chance(rng, 60) else ():
            way = rng.choice(("free", "free", "constant", "parameter", "wildcard", "repeated"))
            if way == "parameter" and None not in (rows[0][place], rows[1][place]):
                for given, row in zip(parameters, rows, strict=True):
                    given[terms[place].name] = row[place]
                if chance(rng, 40):
                    del body.sorts[terms[place]]
                    terms[place] = Var(f"${terms[place].name}")
            elif way in ("constant", "wildcard", "repeated"):
                del body.sorts[terms[place]]
                others = {"constant": rows[0][place], "wildcard": body.wildcard()}
                earlier = [term for term in terms[:place] if body.sorts.get(term) == sorts[place]]
                terms[place] = others.get(way, earlier[0] if earlier else rows[1][place])
        body.literals.append(Atom(name, tuple(terms)))
        if chance(rng, 25):
            body.grow(rng.randint(1, 2))
        return tuple(body.literals), parameters if parameters[0] else ({},)


def _some_body(world):
    return Body(world).add_atom().grow(world.rng.choice((0, 1, 1, 2, 2, 3, 4)))


def _some_sorts(body, sizes):
    return tuple(body.some_sort() for _ in range(body.rng.choice(sizes)))


def _rule(name, terms, body):
    return Rule(Atom(name, tuple(terms)), tuple(body.literals))


def plain(world, name, sizes=(2, 2, 2, 1, 1, 3, 3, 4, 0)):
    bodies = [_some_body(world) for _ in range(world.rng.choice((1, 1, 2, 3)))]
    sorts = _some_sorts(bodies[0], sizes)
    rules = []
    for body in bodies:
        terms = zip(body.terms(sorts), sorts, strict=True)
        computed = [body.expression(s) if chance(world.rng, 5) else term for term, s in terms]
        rules.append(_rule(name, computed, body))
    world.sorts[name] = sorts
    return rules


def fallible(world, name):
    """A computed value, perhaps used as a key, beside literals that may or may not guard it."""
    body = Body(world).add_atom()
    sort = body.some_sort()
    value = body.expression(sort)
    if sort == NUMBER and world.palette.operators:
        risky = [f for f in world.palette.operators if f in ("*", "div", "mod", "/")]
        value = Call(world.rng.choice(risky), (body.term(sort), body.term(sort, 0)))
    body.grow(world.rng.randrange(3), invent=False)
    computed = body.fresh(sort)
    body.literals.append(Call("=", (computed, value)))
    body.grow(world.rng.randrange(3))
    other = body.some_sort()
    world.sorts[name] = (other, sort)
    return [_rule(name, [body.term(other), computed], body)]


def recursive(world, name):
    """Linear, non-linear or mutual recursion of no particular form."""
    rng = world.rng
    names = [f"{name}b", name] if chance(rng, 30) else [name]
    earlier = dict(world.sorts)
    rules, own = [], {}
    for member in names:
        rules += plain(world, member, (2, 2, 2, 1, 3))[:2]
        own[member] = world.sorts.pop(member)
    for member in names * rng.randint(1, 2):
        body = Body(world)
        world.sorts = earlier | own
        for _ in range(1 + chance(rng, 30)):
            body.add_atom(rng.choice(names))
        world.sorts = earlier
        body.add_atom().grow(rng.randrange(3), invent=False)
        if chance(rng, 25):
            body.add_bounded_step()
        rules.append(_rule(member, body.terms(own[member]), body))
    world.sorts = earlier | own
    return rules


def _graph(world):
    """The sort of some predicate's nodes, and a function that makes an edge of it."""
    rng = world.rng
    sort = world.sorts["e0"][0]
    names = [name for name, sorts in world.sorts.items() if sorts.count(sort) > 1]
    name = rng.choice(names + names[-1:])
    first, second = rng.sample([p for p, s in enumerate(world.sorts[name]) if s == sort], 2)
    width = len(world.sorts[name])

    def edge(source, target):
        ends = {first: source, second: target}
        return Atom(name, tuple(ends.get(p, Var(f"#{source.name}{p}")) for p in range(width)))

    return sort, edge


def closure(world, name):
    """A transitive closure in any of its forms, or rules that only resemble one."""
    rng, body = world.rng, Body(world)
    sort, edge = _graph(world)
    edges = [edge, _graph(world)[1]] if chance(rng, 30) else [edge]
    x, y, z = (body.fresh(sort) for _ in range(3))
    swapped = chance(rng, 30)

    def path(source, target):
        return Atom(name, (target, source) if swapped else (source, target))

    forms = [[(path, e) for e in edges], [(e, path) for e in edges], [(path, path)]]
    joins = rng.choice(forms) + (rng.choice(forms) if chance(rng, 15) else [])
    rules = [Rule(path(x, y), (e(x, y),)) for e in edges]
    rules += [Rule(path(x, z), (left(x, y), right(y, z))) for left, right in joins]
    if chance(rng, 45):
        last = rules.pop()
        other = _graph(world)[1]
        near = [
            [replace(last, head=path(z, x))],
            [replace(last, head=path(x, y))],
            [replace(last, body=(*last.body, *body.add_filter().literals))],
            [replace(last, body=(path(x, y), other(y, z)))],
            [replace(last, body=(path(y, x), edge(y, z)))],
            [replace(last, body=(edge(y, x), path(y, Var("W")), edge(Var("W"), z)))],
            [last, Rule(path(body.constant(sort), body.constant(sort)))],
            [last, Rule(path(x, x), (other(x, y),))],
            [last, Rule(path(y, x), (path(x, y),))],
            [last, Rule(path(x, y), (other(x, y),))],
        ]
        rules += rng.choice(near)
    world.sorts[name] = (sort, sort)
    return rules


def totals(world, name):
    rng = world.rng
    bodies = [_some_body(world) for _ in range(rng.choice((1, 1, 1, 2)))]
    columns = [(None, sort) for sort in _some_sorts(bodies[0], (1, 1, 0, 2))]
    for function in (rng.choice(world.palette.aggregates) for _ in range(rng.randint(1, 3))):
        sort = NUMBER if function in ("sum", "avg") else bodies[0].some_sort()
        columns.insert(rng.randint(0, len(columns)), (function, sort))
    sorts = [sort for _, sort in columns]
    rules = []
    for body in bodies:
        terms = [
            Total(function, () if function == "count" and chance(rng, 60) else (term,))
            if function
            else term
            for (function, _), term in zip(columns, body.terms(sorts), strict=True)
        ]
        rules.append(_rule(name, terms, body))
    results = tuple(NUMBER if f and f.startswith("count") else sort for f, sort in columns)
    if chance(rng, 20):
        body = _some_body(world) if chance(rng, 60) else Body(world)
        rules.append(_rule(name, body.terms(results), body))
    world.sorts[name] = results
    return rules


def _walk(world):
    """A body that crosses one edge from X to Y, with a weight that is a number."""
    body = Body(world)
    sort, edge = _graph(world)
    x, y = body.fresh(sort), body.fresh(sort)
    body.literals.append(edge(x, y))
    body.grow(world.rng.choice((0, 0, 1)), invent=False)
    return body, sort, x, y, body.term(NUMBER, 25)


def best(world, name):
    """Recursion through min or max: labels, shortest paths, widest paths."""
    rng = world.rng
    function, better, worse = rng.choice((("min", "<", "+"), ("max", ">", "-")))
    body, sort, x, y, weight = _walk(world)
    source = (Var("S"),) if chance(rng, 50) else ()
    old, new = Var("Old"), Var("New")
    seed = _rule(name, [*[x for _ in source], y, Total(function, (weight,))], body)
    ways = [[Call("=", (new, old))]]
    if world.palette.small:
        ways += [[Call(">=", (weight, 0)), Call("=", (new, Call(worse, (old, weight))))]] * 3
    ways += [[Call("=", (new, Call(rng.choice(("least", "greatest")), (old, weight))))]]
    body.literals += [Atom(name, (*source, x, old)), *rng.choice(ways)]
    if chance(rng, 25):
        body.literals.append(Call(better, (rng.choice((old, new)), body.constant(NUMBER))))
    rules = [seed, _rule(name, [*source, y, Total(function, (new,))], body)]
    if source and chance(rng, 30):
        # Two best paths end to end, which are finite in number where no weight is negative.
        other = Var("Other")
        joined = rng.choice(
            ("least", "greatest", *["+"] * 2 * (world.palette.small and better == "<"))
        )
        halves = Atom(name, (*source, x, old)), Atom(name, (x, y, other))
        doubled = (*halves, Call("=", (new, Call(joined, (old, other)))))
        rules = [
            replace(seed, body=(*seed.body, Call(">=", (weight, 0)))),
            Rule(rules[1].head, doubled),
        ]
    world.sorts[name] = (*[sort for _ in source], sort, NUMBER)
    if not source and chance(rng, 40):
        world.sorts[name] += (sort,)
        return [_with_origin(rule, x, rng.choice((x, Var("Origin")))) for rule in rules]
    if chance(rng, 25):
        rules.append(Rule(Atom(name, tuple(map(body.constant, world.sorts[name])))))
    return rules


def _with_origin(rule, start, passed):
    """Adds to a best path the node that it began at, or the one before its end."""
    name, (*_, total) = rule.head.predicate, rule.head.arguments
    own = [each for each in rule.body if isinstance(each, Atom) and each.predicate == name]
    body = [Atom(name, (*e.arguments, Var("Origin"))) if e in own else e for e in rule.body]
    value = Total(f"arg_{total.function}", (passed if own else start, *total.arguments))
    return Rule(Atom(name, (*rule.head.arguments, value)), tuple(body))


def roll_up(world, name):
    """Recursion through sum or count, mostly over edges that cannot form a cycle."""
    if not world.palette.operators:
        return best(world, name)
    rng = world.rng
    function = rng.choice(("sum", "sum", "sum", "count"))
    leaves, sort, _, leaf, price = _walk(world)
    seed = _rule(name, [leaf, price if chance(rng, 30) else Total(function, (price,))], leaves)
    body, _, x, y, weight = _walk(world)
    each = Var("Each")
    amount = rng.choice((each, Call("*", (weight, each)), Call("+", (each, 1))))
    body.literals += [Atom(name, (y, each)), Call("=", (Var("Amount"), amount))]
    if not chance(rng, 15):
        body.literals.append(Call(rng.choice("<>"), (x, y)))
    world.sorts[name] = (sort, NUMBER)
    return [seed, _rule(name, [x, Total(function, (Var("Amount"),))], body)]


def threshold(world, name):
    """A sum or a count that recurses through cycles, and is only tested against a lower bound."""
    if not (world.palette.operators and world.palette.small):
        return best(world, name)
    rng, total = world.rng, f"{name}t"
    start, sort, seed, _, _ = _walk(world)
    start.literals.append(Call("<=", (seed, start.constant(sort))))
    body, _, x, y, weight = _walk(world)
    body.literals += [Atom(name, (x,)), Call(">=", (weight, 0))]
    passed = Atom(total, (y, Var("Total"))), Call(rng.choice((">", ">=")), (Var("Total"), 1))
    world.sorts |= {total: (sort, NUMBER), name: (sort,)}
    counted = _rule(total, [y, Total(rng.choice(("sum", "count")), (weight,))], body)
    return [_rule(name, [seed], start), counted, Rule(Atom(name, (y,)), passed)]


SHAPES = (*(plain, closure, recursive, totals) * 2, fallible, best, roll_up, threshold)
AROUND_REPORTS = (ordered, ordered, computed_totals, totals_in_body, plain)
SHAPES += (ordered, computed_totals, totals_in_body)
AROUND_LISTS = (through_lists, through_lists, through_lists, in_written_list, plain)
SHAPES += (through_lists, in_written_list)
AROUND_CLOSURES = (closure, closure, closure, closure, plain, totals)
AROUND_FAILURES = (fallible, fallible, fallible, plain)


def grow(rng, palettes=EVERY, shapes=SHAPES):
    world = World(rng, rng.choice(palettes))
    for number in range(rng.randint(1, 3)):
        world.add_facts(f"e{number}")
    for number in range(rng.randint(1, 4)):
        world.add_stratum(f"p{number}", rng.choice(shapes))
    return with_ordered_query(world.program(), rng)


def programs(palettes=EVERY, shapes=SHAPES):
    """The Hypothesis strategy."""
    return strategies.randoms(use_true_random=False).map(lambda rng: grow(rng, palettes, shapes))
