"""The shape of the package: what may import what, and the public names that users rely on."""

import ast
import graphlib
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.shared import ROOT

ORDER = [
    *("errors", "extras", "former_names", "threads", "core", "infinities", "tracing", "modes", "kinks", "arrays"),
    *("builders", "maths", "numpy", "transforms", "rewriting", "compiler", "linalg", "sparse", "patterns"),
    *("nn", "solvers", "scipy", "control", "distributed", "teaching"),
]
STAGES = {
    "compiler": ["graph", "lowering", "emit", "runtime", "flow", "plain", "api"],
    "maths": ["ops", "numpy_api"],
    "linalg": ["kernels", "direct", "spectral", "equations"],
}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in sorted((ROOT / "owlad").rglob("*.py"))
}
PUBLIC = ["", ".builders", ".maths", ".linalg", ".nn", ".compiler", ".solvers", ".control", ".distributed", ".teaching"]
PINNED = Path(__file__).with_name("public_api.txt")


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "owlad").glob("*/**/*.py")), ids=lambda path: str(path.relative_to(ROOT))
)
def test_a_package_imports_only_from_those_before_it(path):
    own = path.relative_to(ROOT).parts[1]
    used = {[*name.split("."), ""][1] for name in imported_packages(path) if name.split(".")[0] == "owlad"}
    assert used <= set(ORDER[: ORDER.index(own) + 1])


def imported_modules(path):
    return {
        module for name in imported_packages(path) for module in (name, name.rpartition(".")[0]) if module in SOURCES
    }


def test_no_module_imports_itself_through_others():
    graph = {name: imported_modules(path) for name, path in SOURCES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_no_folder_imports_itself_through_others():
    edges = [(name.split("."), other.split(".")) for name, path in SOURCES.items() for other in imported_modules(path)]
    for depth in (2, 3, 4):
        sorter = graphlib.TopologicalSorter()
        for user, used in edges:
            if user[: depth - 1] == used[: depth - 1] and user[:depth] != used[:depth]:
                sorter.add(tuple(user[:depth]), tuple(used[:depth]))
        assert len(list(sorter.static_order())) > 1


@pytest.mark.parametrize(("package", "stages"), STAGES.items())
def test_a_stage_imports_only_from_those_before_it(package, stages):
    for k, stage in enumerate(stages):
        later = tuple(f"owlad.{package}.{name}." for name in stages[k + 1 :])
        own = [path for name, path in SOURCES.items() if name.startswith(f"owlad.{package}.{stage}.")]
        assert [(path.name, name) for path in own for name in imported_modules(path) if name.startswith(later)] == []


def test_only_one_file_looks_at_running_frames():
    """The other file reads those of a traceback, to word an error."""
    assert [name for name, path in SOURCES.items() if "_getframe" in path.read_text()] == ["owlad.tracing.callers"]
    readers = [name for name, path in SOURCES.items() if re.search(r"\.f_(code|locals|globals|back)", path.read_text())]
    assert readers == ["owlad.tracing.callers", "owlad.transforms.error_hints"]


def test_the_compiler_and_teaching_do_not_know_ops_by_label():
    """The exceptions name an op to another process: `kernel(label)` for exported modules, and a pickled node."""
    by_label = re.compile(r"\.label(?: [=!]= | in | not in |\.startswith|\])|match .*\.label|\bBUILTIN[\[.]")
    own = {name: path for name, path in SOURCES.items() if name.startswith(("owlad.compiler.", "owlad.teaching."))}
    found = [(name, text) for name, path in own.items() for text in by_label.findall(path.read_text())]
    assert found == [("owlad.compiler.graph.nodes", "BUILTIN.")] * 2


def test_importing_loads_no_optional_package():
    modules = ", ".join(f"owlad{name}" for name in [*PUBLIC, ".numpy"])
    optional = ["matplotlib", "pandas", "mpi4py", "torch", "jax", "control", "mpmath", "sklearn"]
    script = f"import sys, {modules}; print([name for name in {optional} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "[]\n"


def signature(function):
    """A function's parameters, without annotations."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(parameters))


def public_api():
    for package in PUBLIC:
        module = importlib.import_module(f"owlad{package}")
        for name in sorted(module.__all__):
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            is_function = inspect.isfunction(thing) and not hasattr(thing, "spec")
            yield full + (signature(thing) if is_function else "")
            for key, member in vars(thing).items() if inspect.isclass(thing) else ():
                if key[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                    yield f"{full}.{key}{signature(member) if inspect.isfunction(member) else ''}"


def test_the_public_names_and_signatures_are_pinned():
    """A released line may only gain optional parameters. Add new ones with `python -m tests.test_layout`."""
    assert list(public_api()) == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(public_api()) + "\n")
