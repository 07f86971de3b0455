"""What one function's code says, and the outside names that it uses."""

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "kind")


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@cache
def references(code: CodeType) -> tuple[list[tuple[str, ...]], list[tuple[str, int, tuple[str, ...]]]]:
    """The global names that it reads, each with the attributes that follow it; its imports' names, levels and lists."""
    chains, imports = set[tuple[str, ...]](), set()
    for part in nested(code):
        chain: tuple[str, ...] = ()
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if chain and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chain += (step.argval,)
            else:
                chains.add(chain)
                chain = (step.argval,) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") else ()
            if step.opname == "IMPORT_NAME":
                imports.add((step.argval, steps[at - 2].argval, steps[at - 1].argval or ()))
    return sorted(chains - {()}), sorted(imports)


@cache
def as_compiled(code: CodeType) -> str:
    """What this interpreter runs. It differs between versions of Python."""

    def constant(value: Any) -> Any:
        if isinstance(value, CodeType):
            return as_compiled(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    names = code.co_names, code.co_varnames
    return repr((code.co_code, code.co_exceptiontable, names, [constant(value) for value in code.co_consts]))


def as_written(code: CodeType) -> str:
    """The syntax tree without comments, docstrings, annotations or layout: the same in every version of Python.

    The text counts only if it compiles to this very code, since a file can change after it is imported.
    """
    linecache.checkcache(code.co_filename)
    return _written(code, "".join(linecache.getlines(code.co_filename)))


@cache
def _written(code: CodeType, text: str) -> str:
    functions, compiled = _parsed(text)
    if code not in compiled:
        return as_compiled(code)
    spots = {(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end}

    def is_it(node: ast.FunctionDef | ast.Lambda) -> bool:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            return node.name == code.co_name and first == code.co_firstlineno
        start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        return node.lineno == code.co_firstlineno and all(start <= spot <= end for spot in spots)

    # Its own decorators are left out: what they did is described with the object that they returned.
    matches = [_plain([node.args, node.body]) for node in functions if is_it(node)]
    return repr(matches) if matches else as_compiled(code)


@cache
def _parsed(text: str) -> tuple[list[ast.FunctionDef | ast.Lambda], set[CodeType]]:
    try:
        tree = ast.parse(text)
        # A module is compiled whole, and a notebook's cell one statement at a time.
        units = [compile(ast.Module(body, []), "", "exec") for body in (tree.body, *([node] for node in tree.body))]
    except SyntaxError:
        return [], set()
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return functions, {code for unit in units for code in nested(unit)}


def _plain(node: Any) -> Any:
    match node:
        case ast.Expr(ast.Constant(str())):
            return None
        case ast.AST():
            fields = ((name, value) for name, value in sorted(ast.iter_fields(node)) if name not in _NOT_BEHAVIOUR)
            return type(node).__name__, [(name, _plain(value)) for name, value in fields if value not in (None, [])]
        case list():
            return [plain for item in node if (plain := _plain(item)) is not None or item is None]
    return node
