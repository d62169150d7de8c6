"""Random bodies, grown one literal at a time from the variables bound so far."""

from itertools import count

from tests.reference.palettes import DAYS, NUMBER, TEXT
from tests.reference.programs import Atom, Call, Not, Or, Var

TEXT_FUNCTIONS = ("upper", "lower", "concat", "substr")
COMPARISONS = ("!=", "<", "<=", ">", ">=", "=")


def chance(rng, percent):
    """False for the simplest draw, so that a failing program shrinks toward fewer features."""
    return rng.randrange(100) >= 100 - percent


class Body:
    def __init__(self, world, outer=None):
        self.world, self.rng, self.palette = world, world.rng, world.palette
        self.literals = []
        self.sorts = dict(outer.sorts) if outer else {}
        self.numbers = outer.numbers if outer else count()
        self.depth = outer.depth + 1 if outer else 0

    def fresh(self, sort):
        # A query leaves out variables that start with an underscore.
        variable = Var(f"{'_' if self.depth else ''}V{next(self.numbers)}")
        self.sorts[variable] = sort
        return variable

    def wildcard(self):
        return Var(f"#{next(self.numbers)}")

    def bound(self, sort):
        return [variable for variable, found in self.sorts.items() if found == sort]

    def constant(self, sort):
        values = [v for d in self.palette.domains if d.sort == sort for v in d.values]
        return self.rng.choice([value for value in values or [1, 2] if value is not None])

    def term(self, sort, constants=10):
        variables = self.bound(sort)
        if variables and not chance(self.rng, constants):
            return self.rng.choice(variables)
        return self.constant(sort)

    def terms(self, sorts):
        """Arguments for a head, mostly different variables."""
        chosen = []
        for sort in sorts:
            unused = [variable for variable in self.bound(sort) if variable not in chosen]
            usual = unused and not chance(self.rng, 12)
            chosen.append(self.rng.choice(unused) if usual else self.term(sort, 50))
        return tuple(chosen)

    def add_atom(self, predicate=None, binds=None):
        """Joins a predicate on at least one variable, where it can. It may bind a given one."""
        predicate = predicate or self.world.some_predicate()
        sorts = self.world.sorts[predicate]
        joinable = [place for place, sort in enumerate(sorts) if self.bound(sort)]
        fixed = {}
        if joinable and not chance(self.rng, 8):
            place = self.rng.choice(joinable)
            fixed[place] = self.term(sorts[place], 0)
        if binds:
            fixed[self.rng.choice([p for p, s in enumerate(sorts) if s == binds[1]])] = binds[0]
        arguments = tuple(fixed.get(p) or self._argument(s) for p, s in enumerate(sorts))
        by_name = predicate in self.world.tables and chance(self.rng, 20)
        self.literals.append(Atom(predicate, arguments, by_name))
        return self

    def _argument(self, sort):
        roll = self.rng.randrange(100)
        if roll < 68:
            return self.fresh(sort)
        if roll < 82:
            return self.wildcard()
        return self.term(sort, 40) if roll < 99 else None

    def expression(self, sort, depth=0):
        def operand():
            nested = depth == 0 and chance(self.rng, 15)
            return self.expression(sort, 1) if nested else self.term(sort, 35)

        first = self.term(sort, 0)
        if chance(self.rng, 12):
            test = Call(self.rng.choice(("<", "!=", "=")), (first, self.term(sort, 35)))
            return Call("if", (test, operand(), operand()))
        if DAYS in self.palette.domains and self.bound(TEXT):
            return self._of_dates(sort)
        own = self.palette.operators * 2 if sort == NUMBER else TEXT_FUNCTIONS
        function = self.rng.choice((*own, "least", "greatest", "coalesce"))
        if sort == NUMBER and self.bound(TEXT) and chance(self.rng, 25):
            return Call("length", (self.term(TEXT, 0),))
        if function in ("abs", "floor", "ceil", "upper", "lower"):
            return Call(function, (first,))
        if function == "substr":
            return Call(function, (first, self.rng.randint(1, 2), self.rng.randint(0, 2)))
        return Call(function, (operand(), first) if chance(self.rng, 40) else (first, operand()))

    def _of_dates(self, sort):
        day, unit = self.term(TEXT, 0), self.rng.choice(("year", "month", "week", "day"))
        if sort == TEXT:
            moved = Call("date_add", (day, self.rng.randint(-2, 2), unit))
            return self.rng.choice((moved, Call("date_trunc", (day, unit))))
        field = Call(self.rng.choice(("year", "month", "day", "weekday")), (day,))
        return self.rng.choice((field, Call("date_diff", (day, self.term(TEXT, 35), unit))))

    def some_sort(self):
        return self.rng.choice(list(self.sorts.values()) or [NUMBER])

    def add_test(self):
        sort = self.some_sort()
        left = self.term(sort, 0)
        if isinstance(left, Var) and chance(self.rng, 15):
            self.literals.append(Call(self.rng.choice(("!=", "=")), (left, None)))
            return self
        tests = COMPARISONS + (("contains", "starts_with", "ends_with") if sort == TEXT else ())
        others = [variable for variable in self.bound(sort) if variable != left]
        right = self.rng.choice([*others, self.constant(sort)])
        if chance(self.rng, 20):
            left = self._guarded(self.expression(sort))
        self.literals.append(Call(self.rng.choice(tests), (left, right)))
        return self

    def _guarded(self, expression):
        """Usually adds the test that keeps a division from failing."""
        if expression.function in ("/", "div", "mod") and not chance(self.rng, 25):
            self.literals.append(Call("!=", (expression.arguments[1], 0)))
        return expression

    def add_assignment(self):
        sort = self.some_sort()
        value = self.term(sort) if chance(self.rng, 12) else self._guarded(self.expression(sort))
        self.literals.append(Call("=", (self.fresh(sort), value)))
        return self

    def add_bounded_step(self):
        """A new number that a recursion can invent only so many of."""
        if self.palette.operators and self.bound(NUMBER):
            step = Call(self.rng.choice("+-"), (self.term(NUMBER, 0), self.term(NUMBER, 60)))
            new = self.fresh(NUMBER)
            self.literals += [Call("=", (new, step)), Call(">", (new, -3)), Call("<", (new, 7))]
        return self

    def add_built_in(self):
        if self.palette.operators and len(self.bound(NUMBER)) > 1 and chance(self.rng, 60):
            arguments = self.rng.sample(self.bound(NUMBER), 2)
            arguments.insert(self.rng.randrange(3), self.fresh(NUMBER))
            self.literals.append(Call("sum", tuple(arguments)))
        else:
            bounds = self.rng.randint(-1, 1), self.rng.randint(1, 4)
            self.literals.append(Call("range", (self.fresh(NUMBER), *bounds)))
        return self

    def add_negation(self):
        inner = Body(self.world, self)
        inner.add_test() if chance(self.rng, 10) else inner.add_atom()
        if chance(self.rng, 35):
            inner.grow(self.rng.randint(1, 2))
        self.literals.append(Not(tuple(inner.literals)))
        return self

    def add_disjunction(self):
        """Alternatives that only test, or that each bind one new variable."""
        alternatives = [Body(self.world, self) for _ in range(2 + chance(self.rng, 15))]
        sort = self.some_sort()
        sources = [name for name, sorts in self.world.sorts.items() if sort in sorts]
        shared = self.fresh(sort) if sources and chance(self.rng, 45) else None
        for inner in alternatives:
            if not shared:
                self.rng.choice([inner.add_test, inner.add_atom, inner.add_filter])()
            elif chance(self.rng, 20):
                inner.literals.append(Call("=", (shared, inner.term(sort, 50))))
            else:
                inner.add_atom(self.rng.choice(sources), (shared, sort))
            if chance(self.rng, 20):
                inner.add_filter()
        self.literals.append(Or(tuple(tuple(inner.literals) for inner in alternatives)))
        return self

    def add_filter(self):
        return self.add_negation() if self.depth < 3 and chance(self.rng, 45) else self.add_test()

    def grow(self, size, invent=True):
        ways = [self.add_atom] * 4 + [self.add_filter] * 4
        ways += [self.add_assignment] * 2 + [self.add_built_in] if invent else []
        ways += [self.add_disjunction] * 2 if self.depth < 2 else []
        for _ in range(size):
            self.rng.choice(ways)()
        return self
