"""Plans and proofs as HTML."""

from xml.etree import ElementTree

from deductdb.algebra.folding import folding_html

RULES = "r(X, Y) :- e(X, Y). r(X, Z) :- e(X, Y), r(Y, Z)."


def nested(markup):
    def branches(element):
        return [
            {each[0].text: branches(each[1])} if each.tag == "details" else "".join(each.itertext())
            for each in element
        ]

    return branches(ElementTree.fromstring(markup))


def test_a_proof_folds_and_its_text_stays_text(db):
    db.register("e", [("a", "<b>\n└─ &lt;"), ("<b>\n└─ &lt;", "c")])
    db.execute(RULES)
    middle = r'"<b>\n└─ &lt;"'
    below = {f'r({middle}, "c")  [rule at <text>:1]': [f'e({middle}, "c")  [stored]']}
    tree = {'r("a", "c")  [rule at <text>:1]': [f'e("a", {middle})  [stored]', below]}
    assert nested(db.why("r(a, c)")._repr_html_()) == [tree]
    [tree] = nested(db.why_not("r(c, a)")._repr_html_())
    assert len(tree['r("c", "a")  [does not hold]']) == 2


def test_a_plan_folds_by_section(db):
    db.execute(f"e(1, 2). {RULES}")
    plan = db.explain("r(X, Y)", stats=True)
    titles = [title for section in nested(plan._repr_html_()) for title in section]
    assert titles == ["Rules", "Strata", "Plan", "Choices", "Statistics"]
    assert plan.startswith("Rules\n")


def test_a_deep_proof_nests_no_further_than_its_text(db):
    db.register("e", [(n, n + 1) for n in range(100)])
    db.execute(RULES)
    markup = db.why("r(0, 100)")._repr_html_()
    assert len(nested(markup)) > 1 and markup.count("[stored]") == 100
    assert "<details>" in markup and '<details open="">' in markup


def test_a_long_tree_says_that_it_is_cut():
    tree, note = nested(folding_html("top" + "\n├─ leaf" * 5000))
    assert len(tree["top"]) == 1999 and "2,000 of 5,001 lines" in note
