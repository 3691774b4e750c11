"""The shape of the source, as docs/architecture.md gives it."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_up_the_table_of_packages():
    table = (ROOT / "docs/architecture.md").read_text().partition("| Package | Job |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.strip().splitlines()]
    level = {name: place for place, names in enumerate(rows) for name in names}
    wrong = set()
    for path in (ROOT / "src/wildseg").rglob("*.py"):
        own = path.relative_to(ROOT / "src/wildseg").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())) if not own.startswith("__") else ():
            is_ours = isinstance(node, ast.ImportFrom) and node.module.startswith("wildseg.")
            if is_ours and level[node.module.split(".")[1]] > level[own]:
                wrong.add((path.name, node.module))
    assert wrong == {("scene.py", "wildseg.media.overlay")}  # `Scene.draw`, when it is called
