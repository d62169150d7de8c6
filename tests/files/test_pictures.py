"""Answers as graphs."""

import shutil
from xml.etree import ElementTree

import pytest

import deductdb

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
SVG = "{http://www.w3.org/2000/svg}"
MARKUP = [
    "<script>alert(1)</script>",
    "<<b>bold</b>>",
    'a", URL="page.html',
    "&lt; &amp; &#65; &",
    r"\N \G \n \l",
    "ends in \\",
    "]]> -->",
    "Zoë 東京",
]


def drawn(svg):
    """The labels of the nodes, and each arrow as the labels of its ends and its own."""
    found = {"node": [], "edge": [], "graph": []}
    for group in ElementTree.fromstring(svg).iter(f"{SVG}g"):
        label = "\n".join(text.text for text in group.findall(f"{SVG}text"))
        found[group.get("class")].append((group.findtext(f"{SVG}title"), label))
    nodes = dict(found["node"])
    edges = [(*map(nodes.get, title.split("->")), label) for title, label in found["edge"]]
    return sorted(nodes.values()), sorted(edges)


@needs_dot
def test_each_row_is_an_arrow(db, tmp_path):
    db.register("e", [("a", "b", 1), ("a", "b", 2), ("b", "c", None), ("d", None, 4)])
    result = db.query("e(X, Y, N)")
    edges = [("a", "b", "1"), ("a", "b", "2"), ("b", "c", "null")]
    assert drawn(result.draw()._repr_svg_()) == (list("abcd"), edges)
    assert ("b", "a", "1") in drawn(result.draw(source="Y").svg)[1]
    result.to_file(tmp_path / "e.SVG")
    assert (tmp_path / "e.SVG").read_text() == result.draw().svg
    assert drawn(db.query("e(X, Y, 9)").draw().svg) == ([], [])


@needs_dot
def test_values_that_look_alike_are_nodes_of_their_own(db):
    db.execute('e(1, "1"). e(1.0, [1]).')
    nodes, edges = drawn(db.query("e(X, Y)").draw().svg)
    assert (len(nodes), len(edges)) == (3, 2)


@needs_dot
def test_text_stays_text(db):
    db.register("e", [(text, text, text) for text in MARKUP])
    svg = db.query("e(X, Y, Z)").draw().svg
    assert drawn(svg) == (sorted(MARKUP), sorted((text, text, text) for text in MARKUP))
    tags = {each.tag.removeprefix(SVG) for each in ElementTree.fromstring(svg).iter()}
    assert tags <= {"svg", "g", "title", "polygon", "path", "text"}


@needs_dot
def test_labels_that_xml_or_graphviz_cannot_hold(db):
    db.register("e", [("a\0b\x1b\uffff", "x" * 50_000), ("two\nlines", "")])
    nodes, _ = drawn(db.query("e(X, Y)").draw().svg)
    assert nodes == ["", r"a\x00b\x1b\uffff", "two\nlines", "x" * 99 + "…"]


def test_a_large_answer_is_refused_except_as_dot(db, tmp_path):
    result = db.query("range(X, 0, 501), Y = X + 1")
    (tmp_path / "a.svg").write_text("old")
    with pytest.raises(deductdb.DataError, match="501 rows is too large to read"):
        result.to_file(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text() == "old"
    result.to_file(tmp_path / "a.dot")
    assert (tmp_path / "a.dot").read_text().count("->") == 501


def test_without_graphviz(db, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = db.query("X = 1, Y = 2")
    with pytest.raises(deductdb.DataError, match="needs Graphviz"):
        result.draw()
    result.to_file(tmp_path / "a.dot")
    assert "n0 -> n1" in (tmp_path / "a.dot").read_text()


@pytest.mark.parametrize("query", ["X = 1", "1 < 2"])
def test_a_graph_needs_two_columns(db, tmp_path, query):
    with pytest.raises(deductdb.UsageError, match="a column of targets"):
        db.query(query).to_file(tmp_path / "a.dot")
    assert not (tmp_path / "a.dot").exists()
