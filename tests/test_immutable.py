"""An `immutable` class behaves as the data class that it stands for."""

import pickle
from dataclasses import field, replace

from deductdb.immutable import entity, immutable


def test_the_methods_are_those_of_a_data_class():
    @immutable
    class Point:
        x: int
        tags: tuple = field(default_factory=tuple)
        note: str = field(default="", compare=False, repr=False)

    point = Point(1, note="a")
    assert point == Point(1, (), "b") != Point(2)
    assert len({point, Point(1), Point(2)}) == 2
    assert repr(point).endswith("Point(x=1, tags=())")
    assert replace(point, x=2).note == "a"
    assert Point.__match_args__ == ("x", "tags", "note")
    assert not hasattr(point, "__dict__")


@immutable
class Word:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()

    def __hash__(self):
        return hash(self.text.lower())


def test_a_class_keeps_its_own_methods_and_pickles():
    assert pickle.loads(pickle.dumps({Word("a")})) == {Word("A")}


def test_an_entity_is_equal_only_to_itself():
    @entity
    class Counter:
        count: int = 0

    one, other = Counter(), Counter()
    assert len({one, other, one}) == 2
    one.count += 1
    assert repr(one).endswith("Counter(count=1)")
