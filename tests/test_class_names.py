"""A class name means one thing in the whole source, so that a search finds the right class."""

import ast
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_no_two_classes_share_a_name():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    files = defaultdict(list)
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    files[node.name].append(str(path.relative_to(ROOT)))
    assert files["Alert"] == ["fraudstream/messages/alert.py"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
