"""What keeps the source readable: one class to a name, and no import cycles between modules."""

import ast
from collections import defaultdict
from pathlib import Path

import networkx

ROOT = Path(__file__).resolve().parent.parent
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in (ROOT / "deductdb").rglob("*.py")
}


def imported_by(node):
    """The modules that run because of this code. Imports for the type checker do not."""
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
        return
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            yield inner if inner in MODULES else node.module
    for child in ast.iter_child_nodes(node):
        yield from imported_by(child)


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


def test_no_module_imports_itself_in_a_cycle():
    graph = networkx.DiGraph({name: list(imported_by(tree)) for name, tree in MODULES.items()})
    assert graph.number_of_edges() > len(MODULES)
    assert [each for each in networkx.strongly_connected_components(graph) if len(each) > 1] == []
