"""`checkpoint` and `restore`."""

import pytest

import deductdb


@pytest.mark.parametrize(("predicates", "left"), [(None, {"p"}), (["p"], {"p", "q"})])
def test_a_checkpoint_can_be_restored_twice(db, predicates, left):
    db.execute("p(1).")
    before = db.checkpoint(predicates)
    for _ in range(2):
        db.register("r", [(3,)])
        db.execute("p(2). p(X) :- r(X). q(4).")
        assert len(db.query("p(X)")) == 3
        db.restore(before)
        assert (list(db.query("p(X)")), set(db.predicates()), db.tables()) == ([(1,)], left, [])


def test_a_checkpoint_of_another_database_is_refused(db):
    with deductdb.connect() as other, pytest.raises(deductdb.UsageError, match="another"):
        db.restore(other.checkpoint())
