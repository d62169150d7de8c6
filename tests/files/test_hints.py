"""Each flag that a hint offers, typed as it is shown, gives the rows that it promises."""

import argparse
import re
import shlex
import warnings

import pytest

from deductdb import DataError
from deductdb.shell.flags import add_file_flags

FLAG = r"--[a-z-]+(?:[ =](?:'[^']*'|[^ (]+))? \(\w+=(?:\[.*?\]|'.*?'|\w+)\)"
LONG = "12345678901234567.89"

# A file, and the rows after following each remedy of its hint. None is for one that does not apply.
CASES = [
    ("k,v\na,3.1\nb,3.10\n", [("a", "3.1"), ("b", "3.10")], [("a", 3.1), ("b", 3.1)]),
    ("k,v\na,3.9\nb,3.10\n", [("a", "3.9"), ("b", "3.10")], [("a", 3.9), ("b", 3.1)]),
    ("a,b\n1.2,1.1\n1.10,1.2\n", [("1.2", "1.1"), ("1.10", "1.2")], [(1.2, 1.1), (1.1, 1.2)]),
    ("k;v\na;3,1\nb;3,10\n", [("a", "3,1"), ("b", "3,10")], [("a", 3.1), ("b", 3.1)]),
    ("k,v\na,1E5\nb,4711\n", [("a", "1E5"), ("b", "4711")], [("a", 1e5), ("b", 4711)]),
    ("k,v\na,1e-400\n", [("a", "1e-400")], [("a", 0)]),
    (f'k,"sum, net"\na,{LONG}\n', [("a", LONG)], [("a", float(LONG))]),
    (
        "a,b\n007,10\n10,20\n20,30\n",
        [("007", "10"), ("10", "20"), ("20", "30")],
        [("007", 10), ("10", 20), ("20", 30)],
    ),
    (
        "k,v\na,1\nb,-\nc,--\n",
        [("a", 1), ("b", None), ("c", None)],
        [("a", "1"), ("b", "-"), ("c", "--")],
    ),
    ('k\tv\n1\t"a\n2\tb"\n', [(1, '"a'), (2, 'b"')], [(1, "a\n2\tb")]),
    ('k,v\n1,"a\n2,b"\n', [(1, '"a'), (2, 'b"')], [(1, "a\n2,b")]),
    ('k\tv\tw\n1\t"a\tb"\n', [(1, '"a', 'b"')]),
    ("k,v\na,1\n# 1 hit,2\n", [("a", 1)], [("a", 1), ("# 1 hit", 2)]),
    ("main,init\nf,g\n", [("main", "init"), ("f", "g")], [("f", "g")]),
    ("Calls\n\n1,2\n3,4\n", [(1, 2), (3, 4)], [(3, 4)]),
    ("# from,to\nann,bob\ncy,dan\n", [("ann", "bob"), ("cy", "dan")], None),
    ("k,k\n1,2\n", [(1, 2)]),
    ("k,v\n1,2\nthe end\nby Ann\n", [(1, 2)]),
    ("%%Matrix\n3 3 3\n1 2\n2 3\n3 1\n", [(1, 2), (2, 3), (3, 1)]),
    ("% sizes\n3 3 2\n1 2\n2 3\n", [(1, 2), (2, 3)]),
    ("root,\nleaf,3\nbud,4\n", [("root", None), ("leaf", 3), ("bud", 4)], [("bud", 4)]),
    ("a,b\n1,2\n#3,4\n", [(1, 2)], [("1", 2), ("#3", 4)]),
    ('{"v": 3.10}\n{"v": "3.1"}\n', [("3.10",), ("3.1",)], [(3.1,), (3.1,)]),
    ("k\tv|w\n1\t2|3\n", [(1, "2|3")], [("1\t2", 3)]),
    ("n,w\n,kg\nx,1\nx,2\n", [("x", 1), ("x", 2)], None, [("x", 1), ("x", 2)]),
    (
        '{"id": 1, "boss": "1"}\n{"id": "2", "boss": 1}\n',
        [("1", "1"), ("2", "1")],
        [(1, 1), (2, 1)],
    ),
    (f'{{"v": 1.5}}\n{{"v": {LONG}}}\n', [("1.5",), (LONG,)], [(1.5,), (float(LONG),)]),
]


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_following_a_hint(read, case):
    text, *results = case
    name = "f.jsonl" if text.startswith("{") else "f.csv"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises((DataError, UserWarning)) as raised:
            read(text, name)
        hint = str(raised.value).partition("hint: ")[2]
        remedies = re.findall(f"{FLAG}(?: and {FLAG})?", hint)
        assert len(remedies) == len(results), hint
        for remedy, rows in zip(remedies, results, strict=True):
            parser = argparse.ArgumentParser()
            add_file_flags(parser)
            flags = shlex.split(re.sub(r" \(\w+=.*?\)( and|$)", "", remedy))
            if rows is not None:
                assert read(text, name, **parser.parse_args(flags).file_options)[1:] == rows
