import itertools
import random
import warnings

import numpy as np
import pytest

from deductdb import ConstraintError, Error, markov
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding.counts import flip_counts
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import World, all_rows
from deductdb.markov.language.formulas import Const
from deductdb.markov.learning.structure import features
from deductdb.markov.learning.structure.conjunctions import Conjunct, as_clause, simplified
from deductdb.markov.learning.structure.joins import JoinedWorlds, MatchCounter

SCHOOL = """
Wrote(paper, person)
Senior(person)
Tall(person)
Likes(person, person)
Advises(person, person)
"""


def school(seed, people=40):
    """A senior author mostly advises the other author. Tall and Likes are noise."""
    rng = random.Random(seed)
    seniors = range(people // 3)
    atoms = [f"Senior({p})" for p in seniors]
    for p in range(people):
        atoms += [f"{'!' * rng.randrange(2)}Tall({p})", f"Likes({p}, {rng.randrange(people)})"]
    for paper in range(2 * people):
        one, other = rng.sample(range(people), 2)
        atoms += [f"Wrote({paper}, {one})", f"Wrote({paper}, {other})"]
        for a, b in ((one, other), (other, one)):
            if a in seniors and rng.random() < 0.9:
                atoms.append(f"Advises({a}, {b})")
    return "\n".join(atoms)


def learn(model, *databases, **options):
    model = markov.parse_model(model)
    learned = markov.learn(model, map(markov.parse_evidence, databases), clauses=True, **options)
    assert markov.parse_model(str(learned)) == learned
    return learned


def rules(model):
    """The formulas other than units, each as its set of literals and its conclusion."""
    texts = (str(each).split(maxsplit=1)[1] for each in model.statements if not each.hard)
    parts = (text.rpartition(" => ") for text in texts if " " in text)
    return [(set(body.split(" ^ ")), head) for body, _, head in parts]


PLANTED = ({"Senior(p1)", "Wrote(pa,p1)", "Wrote(pa,p2)", "p1 != p2"}, "Advises(p1,p2)")


@pytest.mark.parametrize("seeds", [(0, 1, 2), (3,)])
def test_a_planted_rule_is_found_and_nothing_else(seeds):
    learned = learn(SCHOOL, *map(school, seeds), discriminative="Advises")
    assert rules(learned) == [PLANTED]


@pytest.mark.parametrize("queried", [(), "Advises"])
def test_learned_rules_predict_a_new_world(queried):
    learned = learn(SCHOOL, school(0), school(1), discriminative=queried)
    test = markov.parse_evidence(school(9, people=60))
    true = test.atoms.pop("Advises")
    rows = markov.infer(learned, test, "Advises", max_samples=500).rows("Advises")
    likely = {(one, other) for one, other, chance in rows if chance > 0.5}
    assert len(likely & set(true)) > 0.85 * len(likely | set(true))


def test_a_rule_is_found_among_far_more_atoms_than_are_sampled():
    learned = learn(SCHOOL, school(0, people=250), discriminative="Advises")
    assert rules(learned) == [PLANTED]


@pytest.mark.parametrize("seed", range(2))
def test_noise_gives_no_rules(seed):
    rng = random.Random(seed)
    atoms = [f"{name}({rng.randrange(40)}, {rng.randrange(40)})" for name in "RST" * 80]
    atoms += [f"{'!' * rng.randrange(2)}{name}({p})" for name in "PQ" for p in range(40)]
    model = "R(t, t)\nS(t, t)\nT(t, t)\nP(t)\nQ(t)"
    assert rules(learn(model, "\n".join(atoms))) == []


def test_a_model_is_refined_and_keeps_its_formulas():
    given = "Tall(x) => Advises(x, y)\n"
    learned = learn(SCHOOL + given, school(0), school(1), discriminative="Advises")
    assert rules(learned) == [({"Tall(x)"}, "Advises(x,y)"), PLANTED]


def test_what_the_model_says_already_is_not_learned_again():
    given = "Senior(x) ^ Wrote(t, x) ^ Wrote(t, y) ^ x != y => Advises(x, y)"
    assert len(rules(learn(SCHOOL + given, school(0), school(1), discriminative="Advises"))) == 1


def test_what_a_hard_formula_decides_needs_no_rule():
    hard = "Advises(x, y) => Senior(x).\n!Advises(x, x)."
    learned = learn(SCHOOL + hard, school(0), school(1), discriminative="Advises")
    assert rules(learned) == [({"Wrote(pa,p1)", "Wrote(pa,p2)"}, "Advises(p1,p2)")]


def test_classes_are_told_apart_by_constants():
    rng, atoms = random.Random(0), []
    cues = {"Sport": "Goal", "Food": "Salt", "Art": "Easel"}
    for page in range(150):
        topic = rng.choice(list(cues))
        atoms += [f"Topic({page}, {topic})", f"Has({cues[topic]}, {page})"]
        atoms += [f"Has(W{word}, {page})" for word in rng.sample(range(30), 4)]
    learned = learn(
        "Has(word, page)\nTopic(page, topic!)", "\n".join(atoms), discriminative="Topic"
    )
    for topic, word in cues.items():
        answer = markov.infer(learned, markov.parse_evidence(f"Has({word}, New)"), "Topic")
        assert answer[f"Topic(New,{topic})"] > 0.9
    assert "(W" not in str(learned)


def clusters():
    groups = [range(start, start + 4) for start in range(0, 24, 4)]
    return "\n".join(f"Same({a}, {b})" for group in groups for a in group for b in group)


def test_a_recursive_rule_completes_a_cluster():
    learned = learn("Same(item, item)", clusters())
    pairs = itertools.product("ABCD", repeat=2)
    known = [f"{'?' * (pair == ('A', 'D'))}Same({pair[0]}, {pair[1]})" for pair in pairs]
    evidence = markov.parse_evidence("\n".join([*known, "Same(E, E)", "?Same(A, E)"]))
    answer = markov.infer(learned, evidence, "Same", closed="Same")
    assert answer["Same(A,D)"] > 0.9 and answer["Same(A,E)"] < 0.1


def test_a_rule_too_large_to_ground_is_not_proposed(monkeypatch):
    monkeypatch.setattr(features, "_MAX_GROUNDINGS", 24**2)
    learned = learn("Same(item, item)", clusters(), discriminative="Same")
    assert rules(learned) and "i3" not in str(learned)


def test_only_candidate_atoms_are_learned_from():
    listed = [line for line in school(0).splitlines() if line.startswith("Advises")]
    denied = [f"!Advises({p}, {p + 1})" for p in range(20, 39)]
    text = "\n".join([school(0), *denied])
    learned = learn(SCHOOL, text, discriminative="Advises", candidates="Advises")
    assert len(listed) > len(denied)
    [(body, _)] = rules(learned)
    assert len(body) == 1


def test_a_seed_gives_the_same_model_on_any_number_of_threads():
    one, other = (learn(SCHOOL, school(0), seed=5, threads=count) for count in (1, 2))
    assert str(one) == str(other)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("P(t)", ["P(A)"]),
        ("P(t)\nQ(u)\nR(t, u)", ["P(A)\n!P(B)"]),
        ("Rain\nP(t)", ["Rain\nP(A)\n!P(B)", "P(A)"]),
        ("R(a, b)\nS(c, c, c)", ["R(1, 2)\nR(2, 3)", "S(1, 2, 3)"]),
        ("t f(t)\nP(t)\nC(t, c!)", ["A = f(B)\nP(A)\nC(A, X)\nC(B, X)"]),
    ],
)
def test_too_little_data_gives_unit_formulas(model, data):
    learned = learn(model, *data)
    assert learned.statements and not rules(learned)


@pytest.mark.parametrize(
    ("model", "data", "options", "kind", "message"),
    [
        ("P(t)", "", {}, Error, "no atoms to learn from"),
        ("P(t)", "?P(A)", {}, Error, "complete data"),
        ("P(t)", "Q(A)", {}, Error, "Q is not declared"),
        ("P(t)", "P(A)", {"discriminative": "Q"}, Error, "Q is not declared"),
        ("P(t)\nQ(t)\nP(x) => Q(x).", "P(A)", {}, ConstraintError, r"P\(A\) => Q\(A\)"),
        ("C(t, c!)", "C(A, X)\nC(B, Y)", {}, Error, "the data supports no clause"),
    ],
)
def test_refusals(model, data, options, kind, message):
    with pytest.raises(kind, match=message):
        learn(model, data, **options)


@pytest.mark.parametrize(
    "conjuncts",
    [
        [("R", (0, 1)), ("R", (1, 2)), ("R", (0, 2), False)],
        [("R", (0, 1)), ("R", (0, 2))],
        [("R", (0, 1)), ("R", (0, Const(3))), ("P", (1,), False)],
        [("R", (0, 0)), ("P", (0,))],
        [("R", (0, 1)), ("P", (0,)), ("P", (1,), False)],
        [("P", (0,)), ("S", (0, 1, 2)), ("S", (3, 1, 2)), ("R", (0, 3), False)],
    ],
)
def test_counts_agree_with_the_grounder(conjuncts):
    rng, declared = random.Random(1), markov.parse_model("P(t)\nR(t, t)\nS(t, t, t)")
    names = declared.predicates
    conjunction = simplified(tuple(Conjunct(*each) for each in conjuncts), names, declared)
    model = markov.parse_model(f"{declared}{as_clause(conjunction, -1, names, declared)}")
    worlds = []
    for size in (4, 6):
        evidence = markov.Evidence()
        for arity, name in enumerate(names, 1):
            for row in itertools.product(range(size), repeat=arity):
                evidence.add_atom(name, row, rng.random() < 0.6 / arity)
        worlds.append(World(model, evidence, ()))
    joined = JoinedWorlds(worlds)
    for number, world in enumerate(worlds):
        with Grounder(world, Settings()) as grounder:
            found = flip_counts(grounder, names)
        for name in dict.fromkeys(each[0] for each in conjuncts):
            rows = all_rows(world.shape(name))
            expected = np.zeros(len(rows))
            places = np.searchsorted(world.row_keys(name, rows), found[name].atoms)
            expected[places] = -found[name].gains.toarray()[:, 0]
            counter = MatchCounter(joined, name, rows + joined.shift(name, number))
            assert counter.gains(conjunction).tolist() == expected.tolist()


def test_a_clause_that_joins_queried_atoms_is_confined_to_their_roles():
    atoms = [f"Senior({p})" for p in range(8)]
    atoms += [f"Junior({p})\nAdvises({p % 8}, {p})" for p in range(8, 48)]
    model = "Senior(person)\nJunior(person)\nAdvises(person, person)"
    *_, (body, head) = rules(learn(model, "\n".join(atoms), discriminative="Advises"))
    assert head == "!Advises(p1,p2)"
    assert body == {"Advises(p3,p2)", "p1 != p3", "Senior(p1)", "Senior(p3)", "Junior(p2)"}


@pytest.mark.parametrize("children", [2, 3])
def test_an_exact_rule_is_learned_in_its_shortest_form(children):
    atoms = [f"Parent({c // children}, {c})" for c in range(children, 70)]
    atoms += [f"Grandparent({c // children**2}, {c})" for c in range(children**2, 70)]
    model = "Parent(person, person)\nGrandparent(person, person)"
    learned = learn(model, "\n".join(atoms), discriminative="Grandparent")
    assert rules(learned) == [({"Parent(p1,p3)", "Parent(p3,p2)"}, "Grandparent(p1,p2)")]


def warnings_of(model, *databases, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        markov.learn(markov.parse_model(model), map(markov.parse_evidence, databases), **options)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("formula", "options", "names"),
    [
        ("", {"clauses": True, "discriminative": "Q"}, ["Q", "R"]),
        ("", {"add_units": True}, ["Q", "R"]),
        ("P(x) => Q(x)", {}, ["Q"]),
        ("P(x)", {"discriminative": "P,R"}, ["R"]),
        ("P(x)", {}, []),
    ],
)
def test_a_predicate_that_is_used_and_never_true_gets_a_warning(formula, options, names):
    found = warnings_of(f"P(t)\nQ(t)\nR(t)\n{formula}", "P(A)\n!Q(B)", "!P(A)", **options)
    assert [each.split()[0] for each in found if "has no true atom" in each] == names


def test_a_search_that_finds_nothing_says_so():
    assert warnings_of("P(t)", "P(A)\n!P(B)", clauses=True) == [
        "the data supports no new clause, so only weights are learned"
    ]


def test_a_search_reports_how_many_clauses_it_found():
    lines = []
    options = {"clauses": True, "discriminative": "Advises", "progress": lines.append}
    assert warnings_of(SCHOOL, school(3), **options) == []
    assert "clauses found: 1" in lines


def test_empty_training_files_are_named():
    databases = [markov.parse_evidence("", name) for name in ("a.db", "b.db")]
    with pytest.raises(Error, match=r"no atoms to learn from in a\.db or b\.db"):
        markov.learn(markov.parse_model("P(t)"), databases, clauses=True)
