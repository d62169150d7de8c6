"""Long facts files are split by machine code, and must read as short ones do."""

import pytest

from deductdb.souffle.io import facts

SYMBOLS = ["", "a", "a", 'q"\\n', "é日本😀", " x ", "a long name, said twice", "007", "\0"]
ROWS = [(SYMBOLS[n // 2 % 9] + str(n) * (n % 5 == 0), (n - 40) ** 9, n) for n in range(100)]
TEXT = "".join(f"{s}\t{n}\t{u}\n" for s, n, u in ROWS)


def program(*inputs):
    reading = "".join(f".input r({each})\n" for each in inputs)
    return f""".decl r(s:symbol, n:number, u:unsigned)\n{reading}.output r
        .decl o(s:symbol, n:number)\n.output o\no(s, ord(s)) :- r(s, _, _)."""


@pytest.fixture
def in_bulk(monkeypatch):
    """Switches the bulk reader on, and gives a list of whether it took each file."""

    def switch():
        taken, original = [], facts._bulk_columns

        def recording(*arguments):
            columns = original(*arguments)
            taken.append(bool(columns))
            return columns

        monkeypatch.setattr(facts, "_FEWEST_BULK_BYTES", 1)
        monkeypatch.setattr(facts, "_PIECE", 1000)
        monkeypatch.setattr(facts, "_bulk_columns", recording)
        return taken

    return switch


@pytest.mark.parametrize(
    ("inputs", "content", "expected"),
    [
        ([""], TEXT, [True]),
        ([""], "\ufeff" + TEXT.replace("\n", "\r\n")[:-1], [True]),
        ([""], TEXT.replace("\n", "\textra\n")[:-1], [True]),
        (["headers=true"], "heading\n" + TEXT, [True]),
        (["headers=true"], "heading", [False]),
        (['columns="1:2:2"'], TEXT, [True]),
        (['delimiter=";"'], TEXT.replace("\t", ";"), [True]),
        (['delimiter=","'], "[a,b],1,2\n", [False]),
        (["", 'columns="2:1:2"'], TEXT, [True, True]),
        (["", 'filename="other"'], TEXT, [True, False]),
        (['filename="other"', ""], TEXT, [False, True]),
        ([""], TEXT + "z\t1\t2\textra\n", [False]),
        ([""], TEXT + "z\t-9223372036854775808\t010\n", [False]),
        ([""], TEXT + "z\t1\t0x0\ny\t1\t0x9aF\nx\t1\t0xFFFFffffFFFFfffe\n", [True]),
        ([""], TEXT + "z\t1\t0x00000000000000001\n", [False]),
        ([""], TEXT.encode() + b"\xff\t1\t2\n", [False]),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_same_rows_and_ordinals(folder, in_bulk, inputs, content, expected):
    def written():
        folder.output(program(*inputs))
        return [(folder.path / name).read_bytes() for name in ("r.csv", "o.csv")]

    folder.write("r.facts", content)
    folder.write("other", b"\xfe\t+1\t2\n")
    by_blocks = written()
    taken = in_bulk()
    assert written() == by_blocks
    assert taken == expected


@pytest.mark.parametrize(
    "row",
    ["", "z\t1", "z\t\t1", "z\t-\t1", "z\t1.5\t1", "z\t1\t1:", "z\t9223372036854775808\t1"]
    + [f"z\t1\t0x{digits}" for digits in ("", "g", "1:", "/", "`", "\x11", "1" * 17)],
)
def test_a_bad_late_row_is_named(folder, in_bulk, row):
    folder.write("r.facts", f"{TEXT}{row}\n")
    in_bulk()
    assert "r.facts:101:" in folder.error(program(""))


@pytest.mark.parametrize("engine", ["native", "sql"])
def test_many_distinct_symbols(folder, engine):
    lines = {f"symbol {n * 7 % 20_000}\t{-n}\t{n}" for n in range(30_000)}
    folder.write("r.facts", "\n".join(lines))
    folder.output(
        ".decl r(s:symbol, n:number, u:unsigned)\n.input r\n.output r", "--engine", engine
    )
    assert set(folder.read("r.csv").splitlines()) == lines
