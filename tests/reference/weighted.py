"""Random programs with weighted rules, and their meaning, by trying every world.

It shares no code with the product. A formula is `("atom", name, arguments)`, `("differ", A, B)`,
`("not", body)` or `("or", bodies)`, and a body is a list of them. An argument is a variable's name
or an integer. `L` is local to a `not`.
"""

import math
from dataclasses import dataclass
from itertools import product

DOMAIN = (0, 1, 2)
CERTAIN = {"n": 1, "e": 2}
UNCERTAIN = {"p": 1, "q": 1, "r": 2, "z": 0}


@dataclass
class Rule:
    weight: float | None
    """None for a hard formula."""
    head: tuple | None
    body: list
    variables: list


@dataclass
class WeightedProgram:
    true: set
    false: set
    rules: list
    uncertain: list

    def __str__(self):
        lines = [f"{_atom(name, row)}." for name, row in sorted(self.true)]
        lines += [f"{_atom(f'not_{name}', row)}." for name, row in sorted(self.false)]
        for rule in self.rules:
            weight = "" if rule.weight is None else f"{rule.weight}: "
            head = _atom(*rule.head) if rule.head else ""
            lines.append(f"{weight}{head} :- {_body(rule.body)}.")
        return "\n".join(lines)


def _atom(name, arguments):
    return f"{name}({', '.join(map(str, arguments))})"


def _body(body, path=""):
    return ", ".join(_formula(each, f"{path}{place}") for place, each in enumerate(body))


def _formula(formula, path):
    match formula:
        case "atom", name, arguments:
            return _atom(name, arguments)
        case "differ", one, other:
            return f"{one} != {other}"
        case "not", body:
            text = _body(body, path)
            return f"not ({text.replace('L', f'_K{path}') if _has_local(body) else text})"
        case "or", bodies:
            return f"({' ; '.join(_body(each, f'{path}{at}') for at, each in enumerate(bodies))})"


def _has_local(body):
    return any(each[0] == "atom" and "L" in each[2] for each in body)


def generate(random):
    uncertain = random.sample(sorted(UNCERTAIN), random.randint(1, 3))
    arities = CERTAIN | {name: UNCERTAIN[name] for name in uncertain}

    def atom(names, terms):
        name = random.choice(list(names))
        choices = [*terms, *terms, *terms, random.choice(DOMAIN)]
        return "atom", name, tuple(random.choice(choices) for _ in range(arities[name]))

    def test(variables, depth):
        """A formula that binds nothing."""
        kind = random.choice(["atom", "atom", "differ", "absent", "not", "or"][: 6 if depth else 3])
        if kind == "atom" or (kind == "differ" and len(variables) < 2):
            return atom([*arities, *uncertain], variables)
        if kind == "differ":
            return "differ", *random.sample(variables, 2)
        if kind == "absent" and depth == 2:
            inner = atom(uncertain, [*variables, "L", "L"])
            guard = [("atom", "n", ("L",))] if "L" in inner[2] and random.random() < 0.5 else []
            return "not", [inner, *guard]
        if kind == "or":
            return "or", [tests(variables, depth - 1) for _ in range(random.randint(2, 1 + depth))]
        return "not", tests(variables, depth - 1)

    def tests(variables, depth):
        return [test(variables, depth) for _ in range(random.choice([1, 1, 2]))]

    def rule(weight, name):
        body = [atom(arities, ["X", "Y"]) for _ in range(random.randint(1, 2))]
        if not name:
            body.append(atom(uncertain, ["X", "Y"]))
        variables = sorted({each for _, _, row in body for each in row if isinstance(each, str)})
        body += [test(variables, 2) for _ in range(random.choice([0, 1, 1, 2]))]
        random.shuffle(body)
        return Rule(weight, name and atom([name], variables)[1:], body, variables)

    def weight():
        return round(random.uniform(-2.5, 2.5), 3)

    rules = [rule(weight(), name) for name in (*uncertain, random.choice(uncertain))]
    rules += [rule(weight(), None) for _ in range(random.randint(0, 1))]
    rules += [rule(None, None) for _ in range(random.choice([0, 0, 1, 2]))]
    true, false = {("n", (0,)), ("e", (0, 1))}, set()
    for name, arity in arities.items():
        for row in product(DOMAIN, repeat=arity):
            if (draw := random.random()) < (0.55 if name in CERTAIN else 0.15):
                true.add((name, row))
            elif name in uncertain and draw > 0.88:
                false.add((name, row))
    return WeightedProgram(true, false, rules, uncertain)


def variations(rule, random):
    """Many rules that differ from this one in their weights and the constants of their atoms."""

    def varied(arguments):
        return tuple(x if isinstance(x, str) else random.choice(DOMAIN) for x in arguments)

    def variation():
        body = [(*each[:2], varied(each[2])) if each[0] == "atom" else each for each in rule.body]
        head = rule.head[0], varied(rule.head[1])
        return Rule(round(random.uniform(-1, 1), 3), head, body, rule.variables)

    return [variation() for _ in range(9)]


def _ground(name, arguments, binding):
    return name, tuple(binding.get(each, each) for each in arguments)


def _holds(body, binding, present, opposite):
    """An atom holds if it is `present`. Under each `not`, the two sets change places."""

    def holds(formula):
        match formula:
            case "atom", name, arguments:
                return _ground(name, arguments, binding) in present
            case "differ", one, other:
                return binding[one] != binding[other]
            case "not", inner:
                values = DOMAIN if _has_local(inner) else DOMAIN[:1]
                return not any(_holds(inner, binding | {"L": x}, opposite, present) for x in values)
            case "or", bodies:
                return any(_holds(each, binding, present, opposite) for each in bodies)

    return all(map(holds, body))


def _instances(program):
    for rule in program.rules:
        for values in product(DOMAIN, repeat=len(rule.variables)):
            yield rule, dict(zip(rule.variables, values, strict=True))


def unknown_atoms(program):
    possible = set(program.true)
    while True:
        derived = {
            _ground(*rule.head, binding)
            for rule, binding in _instances(program)
            if rule.head and _holds(rule.body, binding, possible, program.true)
        }
        if not (new := derived - program.false - possible):
            return sorted(possible - program.true)
        possible |= new


def scores(program):
    """The log weight of each world that the hard formulas allow, by its unknown atoms that hold."""
    unknown, found = unknown_atoms(program), {}
    instances = list(_instances(program))
    for values in product((False, True), repeat=len(unknown)):
        chosen = frozenset(atom for atom, value in zip(unknown, values, strict=True) if value)
        world = program.true | chosen
        broken = [
            rule.weight
            for rule, binding in instances
            if _holds(rule.body, binding, world, world)
            and not (rule.head and _ground(*rule.head, binding) in world)
        ]
        if None not in broken:
            found[chosen] = -sum(broken)
    return found


def marginals(program, scored):
    total = sum(map(math.exp, scored.values()))
    return {atom: 1.0 for atom in program.true if atom[0] in program.uncertain} | {
        atom: sum(math.exp(score) for world, score in scored.items() if atom in world) / total
        for atom in unknown_atoms(program)
    }
