"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import fastlin

PACKAGE = Path(fastlin.__file__).parent
LAYERS = [
    ["__main__", "cli", "commands", "plot"],
    ["model_file", "measures"],
    ["estimators"],
    ["solvers"],
    ["data"],
    ["_kernels", "errors"],
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
}


def imports_of(module):
    """Those inside functions too."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            found |= {full if (full := f"{node.module}.{alias.name}") in FILES else node.module for alias in node.names}
    return found & FILES.keys()


GRAPH = {module: imports_of(module) for module in FILES if module != "fastlin"}


def depth(module):
    """The package's own names lead as high as the estimators and model files."""
    return 1 if module == "fastlin" else DEPTHS[module.split(".")[1]]


def test_no_module_imports_a_higher_layer():
    assert [(module, other) for module in GRAPH for other in GRAPH[module] if depth(other) < depth(module)] == []


def test_no_imports_form_a_cycle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(FILES)


def test_every_module_is_used():
    used = imports_of("fastlin").union(*GRAPH.values())
    assert [name for name in GRAPH.keys() - used if FILES[name].stem not in ("__init__", "__main__")] == []


def test_type_checkers_see_the_names_that_load_lazily():
    nodes = ast.walk(ast.parse(FILES["fastlin"].read_text(encoding="utf-8")))
    names = [alias.asname for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names if alias.asname]
    assert sorted(names) == fastlin.__all__ and (PACKAGE / "py.typed").exists()
