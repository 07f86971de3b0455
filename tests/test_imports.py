"""Imports run one way, and each package that we import is declared."""

import ast
import graphlib
import re
import sys
import tomllib
from importlib import metadata

from spikecore.reproduce import paths


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        match node:
            case ast.Import(names):
                yield from ((alias.name, "") for alias in names)
            case ast.ImportFrom(module, names):
                yield from ((module, alias.name) for alias in names)
            case ast.Call(ast.Name("optional_module"), [ast.Constant(module), *_]):
                yield module, ""


MODULES = {
    ".".join(file.relative_to(paths.ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in paths.ROOT.glob("spikecore/**/*.py")
}
GRAPH = {
    name: {full if (full := f"{module}.{item}") in MODULES else module for module, item in imported_by(file)}
    for name, file in MODULES.items()
}


def test_there_is_no_circle():
    assert set(graphlib.TopologicalSorter(GRAPH).static_order()) >= set(MODULES)


def test_the_estimators_know_nothing_of_the_notebooks():
    users = {name for name, used in GRAPH.items() if any(each.startswith("spikecore.reproduce") for each in used)}
    assert all(name.startswith(("spikecore.reproduce", "spikecore.cli")) for name in users)


def test_every_package_that_we_import_is_declared():
    def plain(name):
        return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((paths.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    for_users = {plain(name) for extra in extras.keys() - {"dev"} for name in extras[extra] + project["dependencies"]}
    owners = metadata.packages_distributions()
    for folder, declared in {"spikecore": [], "tests": extras["dev"], "tools": [], "benchmarks": extras["dev"]}.items():
        files = list(paths.ROOT.glob(f"{folder}/**/*.py"))
        packages = {module.partition(".")[0] for file in files for module, _ in imported_by(file)}
        packages -= {
            *sys.stdlib_module_names,
            "spikecore",
            folder,
            *(file.stem for file in files if folder != "spikecore"),
        }
        allowed = for_users | set(map(plain, declared))
        assert [name for name in packages if allowed.isdisjoint(map(plain, owners.get(name, [name])))] == []
