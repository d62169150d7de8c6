import pickle

from deductdb.analysis.variables import FreshNames
from deductdb.values.names import (
    generated,
    is_generated,
    is_part,
    is_temporary,
    is_wildcard,
    user_name,
    wildcard,
)


def test_a_name_keeps_its_origin_through_further_names_and_pickling():
    name = generated(generated("path", "bf"), "magic")
    assert name == "path#bf#magic"
    assert user_name(name) == user_name(pickle.loads(pickle.dumps(name))) == "path"


def test_a_helper_of_a_part_is_no_part():
    part = generated("p", "totals", "part")
    assert is_part(part)
    assert not is_part(generated(part, 1))


def test_a_renamed_variable_of_the_user_is_no_temporary():
    names = FreshNames()
    assert not is_temporary(names.variable("V").name)
    assert is_temporary(names.variable(names.temporary().name).name)


def test_a_table_may_have_a_hash_in_its_name(db):
    db.insert("order#lines", [(1,)])
    db.execute("p(X) :- `order#lines`(X).")
    assert "`order#lines`(1)  [stored]" in str(db.why("p(1)"))
    assert not is_generated("order#lines")


def test_wildcards():
    assert is_wildcard(wildcard(1))
    assert not is_wildcard(generated("_Rest", 1))
