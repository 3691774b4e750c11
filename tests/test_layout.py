"""The shape of the source, as docs/architecture.md gives it."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

from wildseg.methods import METHODS
from wildseg.networks import FAMILIES

ROOT = Path(__file__).parents[1]


SOURCE = ROOT / "src/wildseg"
TREES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in SOURCE.rglob("*.py")
    if path.parent != SOURCE
}


def imports(module):
    """All of them: also those within functions, and those for types alone."""
    nodes = (node for node in ast.walk(TREES[module]) if isinstance(node, ast.ImportFrom))
    return {
        name for node in nodes for name in (node.module, *(f"{node.module}.{a.name}" for a in node.names))
    } & TREES.keys() - {"wildseg.results.saving"}  # `Scene.save` calls it, and nothing else does


def test_imports_point_up_the_table_of_packages():
    table = (ROOT / "docs/architecture.md").read_text().partition("| Package | Job |")[2].partition("\n\n")[0]
    order = re.findall(r"^\| `(\w+)`", table, re.MULTILINE)
    level = {module: order.index(module.split(".")[1]) for module in TREES}
    assert not [
        (module, other) for module in TREES for other in imports(module) if level[other] > level[module]
    ]


def test_no_imports_form_a_circle():
    assert len(list(TopologicalSorter({module: imports(module) for module in TREES}).static_order())) > 100


def test_nothing_outside_a_family_or_method_asks_which_it_has():
    folders = {target.partition(":")[0].rpartition(".")[0] for target in (FAMILIES | METHODS).values()}
    for module, tree in TREES.items():
        if module.rpartition(".")[0] in folders:
            continue
        assert not [other for other in imports(module) if other.rpartition(".")[0] in folders], module
        tests = (node for node in ast.walk(tree) if isinstance(node, ast.Compare | ast.MatchValue))
        constants = {
            part.value for node in tests for part in ast.walk(node) if isinstance(part, ast.Constant)
        }
        assert not constants & (FAMILIES | METHODS).keys(), module
