"""Imports point one way."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "banditune"

# A part may import only from its own layer and the ones before it.
LAYERS = [
    {"support"},
    {"beliefs"},
    {"policies", "space", "workers"},
    {"estimators", "scheduling", "testbeds"},
    {"tables", "bandit"},
    {"objectives"},
    {"journal", "reports"},
    {"search"},
    {"automl", "plots"},
    {"comparison"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("banditune."):
            yield node.module.split(".")[1]


def test_no_module_imports_from_a_later_layer():
    upward = [
        (str(path.relative_to(PACKAGE)), part)
        for path in MODULES
        for part in imported_parts(path)
        if LEVEL[part] > LEVEL[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert upward == []


def test_no_two_classes_share_a_name():
    nodes = (node for path in MODULES for node in ast.walk(ast.parse(path.read_bytes())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_files_import_each_other_in_a_circle():
    def name_of(path):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)

    imports = {name_of(path).removesuffix(".__init__"): path for path in MODULES}
    graph = {
        name: {
            inner if (inner := f"{node.module}.{alias.name}") in imports else node.module
            for node in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, path in imports.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(imports)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("banditune.bandit", ["sklearn"]),
        ("banditune.scheduling.planner", ["sklearn"]),
        (
            "banditune.search, banditune.plots",
            ["optuna", "lightgbm", "xgboost", "catboost", "matplotlib", "banditune.tables.frames"],
        ),
    ],
)
def test_heavy_libraries_are_loaded_only_when_needed(module, unwanted):
    script = f"import sys, {module}; print([m for m in {unwanted} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
