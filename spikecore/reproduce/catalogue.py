"""Find definitions in the notebooks, and run only the statements that they need."""

import ast
import dis
import json
import linecache
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar

from spikecore.reproduce import paths
from spikecore.reproduce.storage.source import references

T = TypeVar("T")
_BORROWED = "__borrowed__"
_STORES = ("STORE_NAME", "STORE_GLOBAL")


class Registry(dict[str, T]):
    """What `decorator` has declared. A name that this process has not declared is looked for in the notebooks."""

    def __init__(self, decorator: str) -> None:
        self._decorator, self._borrowed = decorator, dict[str, T]()

    def homes(self) -> dict[str, str]:
        """The notebook of each name that a notebook declares."""
        return {name: book for book in paths.notebook_names() for name in outline(book).decorated(self._decorator)}

    def names(self) -> list[str]:
        return list(self.homes() | self)

    def __missing__(self, name: str) -> T:
        return self.setdefault(name, self.borrow(self.homes()[name], name))

    def borrow(self, notebook: str, name: str) -> T:
        book = outline(notebook)
        book.evaluate([book.decorated(self._decorator)[name]])
        return self._borrowed[name]

    def declare(self, function: Any, declaration: T) -> None:
        # Borrowing from a notebook must not replace what the reader has defined under the same name.
        (self._borrowed if _BORROWED in function.__globals__ else self)[declared_name(function.__name__)] = declaration


def declared_name(function: str) -> str:
    """A claim may have the name of its experiment; its function's then ends in ``_claim``."""
    return function.removesuffix("_claim")


def from_notebook(notebook: str, *names: str) -> Any:
    """Return one definition of a notebook, or a tuple of several, without running its figures.

    Parameters
    ----------
    notebook : str
        The name of one of spikecore's notebooks, without its suffix.
    *names : str
        Functions, classes or variables that it defines at the top level.

    Returns
    -------
    object or tuple
        The definition for one name; a tuple of them for several.

    Examples
    --------
    >>> gaussian_norm = from_notebook("02_spectral_norm", "gaussian_norm")
    >>> gaussian_norm(3)
    2.87
    """
    found = outline(notebook).evaluate(names)
    return found[0] if len(found) == 1 else found


@dataclass(frozen=True, eq=False)
class _Statement:
    node: ast.stmt
    filename: str

    @cached_property
    def code(self) -> CodeType:
        return compile(ast.Module([self.node], []), self.filename, "exec")

    @cached_property
    def sets(self) -> set[str]:
        """The names that it binds, or changes as in ``name[key] = ...`` and ``name.update(...)``."""
        names = {step.argval for step in dis.get_instructions(self.code) if step.opname.startswith(_STORES)}
        match self.node:
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))]):
                names.add(name)
            case ast.Delete(targets=[ast.Subscript(value=ast.Name(id=name))]):
                names.add(name)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name), "update" | "pop" | "append" | "extend"))):
                names.add(name)
        return names

    @cached_property
    def reads(self) -> set[str]:
        return {chain[0] for chain in references(self.code)[0]}


class Outline:
    """The top-level statements of a notebook, given by its name or its full path, without the suffix."""

    def __init__(self, notebook: str) -> None:
        self._name, self._done = notebook, set[_Statement]()
        self._namespace: dict[str, Any] = {"__name__": f"notebook_{Path(notebook).stem}", _BORROWED: True}
        cells = json.loads((paths.NOTEBOOKS / f"{notebook}.ipynb").read_text("utf-8"))["cells"]
        self.title = "".join(cells[0]["source"]).partition("\n")[0].lstrip("# ")
        self._statements = [
            statement
            for number, cell in enumerate(cells)
            if cell["cell_type"] == "code"
            for statement in _statements("".join(cell["source"]), f"<{notebook}.ipynb, cell {number}>")
        ]

    def decorated(self, decorator: str) -> dict[str, str]:
        """The function behind each name that `decorator` declares."""
        functions = (s.node for s in self._statements if isinstance(s.node, ast.FunctionDef))
        return {declared_name(f.name): f.name for f in functions if decorator in map(_called, f.decorator_list)}

    def arguments(self, method: str) -> list[list[str]]:
        """The literal names in each call of a method of `study`."""
        nodes = (node for statement in self._statements for node in ast.walk(statement.node))
        calls = (node for node in nodes if isinstance(node, ast.Call) and _called(node) == f"study.{method}")
        return [
            [a.value for a in call.args if isinstance(a, ast.Constant) and isinstance(a.value, str)] for call in calls
        ]

    def evaluate(self, names: Iterable[str]) -> tuple[Any, ...]:
        wanted, needed = set(names), set[_Statement]()
        while more := {statement for statement in self._statements if statement.sets & wanted} - needed:
            needed |= more
            wanted = wanted.union(*(statement.reads for statement in more))
        for statement in self._statements:
            if statement in needed - self._done:
                exec(statement.code, self._namespace)
                self._done.add(statement)
        if missing := [name for name in names if name not in self._namespace]:
            raise ValueError(f"notebook {self._name} does not define {missing[0]!r}")
        return tuple(self._namespace[name] for name in names)


outline = cache(Outline)


def _statements(source: str, filename: str) -> list[_Statement]:
    try:
        tree = ast.parse(source, filename)
    except SyntaxError:  # A magic command, such as %time.
        from IPython.core.inputtransformer2 import TransformerManager

        tree = ast.parse(source := TransformerManager().transform_cell(source), filename)
    # Tracebacks, and the digests of rows, read the source from here.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return [_Statement(node, filename) for node in tree.body]


def _called(node: ast.expr) -> str | None:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None
