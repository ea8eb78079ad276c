"""Reads the cases of vLLM's parser tests, with none of vLLM installed.

The tests build their texts with code, so they are run, with a `Stub` for everything that they import. A stub that is
asked to parse a text notes what its result is compared with. That is the expectation, and no parser has a part in it.
"""

import ast
import builtins
import dataclasses
import inspect
import itertools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rig.parser_cases import ExpectedCall, ParserCase

_PARSES = ("extract_tool_calls", "run_tool_extraction", "run_tool_extraction_nonstreaming", "parse")
_REAL_MODULES = ("__future__", "dataclasses", "typing", "types", "copy", "itertools", "collections.abc", "textwrap")
_MOST_ITEMS = 8
#: The text that was parsed, the path from the result, and the value that was expected there.
_noted: list[tuple[str, tuple[Any, ...], Any]] = []


class Stub:
    """Stands for any object. It keeps the keyword arguments that it was made with, as a model class does."""

    def __init__(self, path: tuple[Any, ...] = (), text: str | None = None, /, **fields: Any) -> None:
        vars(self).update(fields, _path=path, _text=text)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> "Stub":
        return Stub((*self._path, key), self._text)

    def __call__(self, *given: Any, **named: Any) -> "Stub":
        texts = [one for one in (*given, named.get("model_output")) if isinstance(one, str)]
        if self._path and self._path[-1] in _PARSES and texts:
            return Stub((), texts[0])
        return Stub(self._path[:-1], self._text)[given[0]] if self._path[-1:] == ("get",) else Stub((), None, **named)

    def __iter__(self) -> Iterator["Stub"]:
        return (self[at] for at in range(_MOST_ITEMS))

    def __eq__(self, other: object) -> bool:
        if self._text is not None and isinstance(other, Stub | list) and "arguments" not in self._path:
            inner = enumerate(other) if isinstance(other, list) else vars(other).items()
            [self[key] == value for key, value in inner if not str(key).startswith("_")]
        elif self._text is not None and not isinstance(other, Stub):
            _noted.append((self._text, self._path, other))
        return True

    def __contains__(self, _: object) -> bool:
        return True

    def __or__(self, _: object) -> "Stub":
        return self

    def __mro_entries__(self, _: object) -> tuple[()]:
        return ()

    __ror__ = __or__
    __hash__ = object.__hash__


class _Lenient(ast.NodeTransformer):
    """Makes every assertion be evaluated and none fail, and lets a stub be unpacked into any number of names."""

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        for inner in ast.walk(node.test):
            if isinstance(inner, ast.Compare):
                inner.ops = [ast.Eq() if isinstance(one, ast.Is) else one for one in inner.ops]
            elif isinstance(inner, ast.BoolOp) and isinstance(inner.op, ast.Or):
                return ast.Pass()  # it allows several results
        return ast.Try([ast.Expr(node.test)], [ast.ExceptHandler(None, None, [ast.Pass()])], [], [])

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if isinstance(names := node.targets[0], ast.Tuple) and not any(isinstance(n, ast.Starred) for n in names.elts):
            names.elts.append(ast.Starred(ast.Name("_others", ast.Store()), ast.Store()))
        return node


def _parametrize(argnames: Any, argvalues: Any, **_: Any) -> Callable[[Any], Any]:
    names = argnames.replace(",", " ").split() if isinstance(argnames, str) else argnames
    rows = [row if len(names) > 1 or isinstance(row, _Row) else [row] for row in argvalues]

    def mark(test: Any) -> Any:
        test.rows = [*getattr(test, "rows", []), [dict(zip(names, row, strict=False)) for row in rows]]
        return test

    return mark


class _Row(list[Any]):
    """What `pytest.param` makes."""


def _unchanged(*given: Any, **_: Any) -> Any:
    """A decorator that does nothing, with or without arguments."""
    return given[0] if given and (inspect.isfunction(given[0]) or inspect.isclass(given[0])) else _unchanged


@cache
def _constants(package: Path, module: str) -> dict[str, str]:
    """Read the strings that a module of vLLM's gives names to, such as its tags."""
    found: dict[str, str] = {}
    file = package / f"{module.replace('.', '/')}.py"
    for statement in ast.parse(file.read_text()).body if file.exists() else ():
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant() | ast.JoinedStr() as value):
                with suppress(NameError):
                    found[name] = eval(ast.unparse(value), {"__builtins__": {}}, found)
    return found


def _loaded(file: Path) -> dict[str, Any]:
    def imported(name: str, *more: Any) -> Any:
        if name.endswith("common_tests"):
            return SimpleNamespace(**_loaded(file.with_name("common_tests.py")))
        if name == "json":
            return SimpleNamespace(**vars(json) | {"loads": lambda t: t if isinstance(t, Stub) else json.loads(t)})
        if name == "pytest":
            mark = Stub(parametrize=_parametrize, asyncio=_unchanged, skip_global_cleanup=_unchanged)
            return Stub(mark=mark, fixture=_unchanged, param=lambda *row, **_: _Row(row))
        if name.startswith(("vllm.parser.", "vllm.tool_parsers.")):
            return Stub(**_constants(next(up for up in file.parents if up.name == "tests").parent, name))
        return __import__(name, *more) if name in _REAL_MODULES else Stub()

    own = {"__import__": imported, "open": Stub(), "print": Stub(), "zip": lambda *all_, strict=False: zip(*all_)}  # noqa: B905
    own["len"] = lambda value: value["len"] if isinstance(value, Stub) else len(value)
    names = {"__builtins__": vars(builtins) | own, "__name__": dataclasses.__name__}
    for statement in _Lenient().visit(ast.parse(file.read_text())).body:
        with suppress(Exception):
            exec(compile(ast.fix_missing_locations(ast.Module([statement], [])), file.name, "exec"), names)
    return names


def _run(test: Any, given: dict[str, Any], fixtures: dict[str, Any]) -> Any:
    def argument(name: str) -> Any:
        if name in given:
            return given[name]
        with suppress(Exception):
            fixture = fixtures.get(name)
            if inspect.isroutine(fixture) and not inspect.isgeneratorfunction(fixture):
                return _run(fixture, {}, fixtures | {name: None})
        return Stub()

    return test(*map(argument, inspect.signature(test).parameters))


def _tests(names: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each test with the fixtures that it can have."""
    for name, value in names.items():
        if name.startswith("Test") and inspect.isclass(value):
            with suppress(TypeError):
                members = dict(inspect.getmembers(value(), inspect.ismethod))
                yield from ((test, names | members) for key, test in members.items() if key.startswith("test_"))
        elif name.startswith("test_") and inspect.isfunction(value):
            yield value, names


def _expected(noted: list[tuple[tuple[Any, ...], Any]]) -> list[ExpectedCall]:
    """Put a test's comparisons together. Empty unless it names every call that it counts."""
    calls: dict[int, ExpectedCall] = {}
    counts = {
        value for path, value in noted if path[-1:] == ("len",) and "arguments" not in path and "content" not in path
    }
    for path, value in noted:
        key = next((at for at, step in enumerate(path) if step in ("name", "arguments")), None)
        numbers = [step for step in path[:key] if isinstance(step, int)]
        if key is None or not numbers or numbers[-1] < 0:
            continue
        call, inner = calls.setdefault(numbers[-1], ExpectedCall()), path[key + 1 :]
        with suppress(ValueError, TypeError):
            if path[key] == "name":
                call.name = value
            elif not inner:
                call.arguments, call.is_complete = dict(json.loads(value) if isinstance(value, str) else value), True
            elif len(inner) == 1 and inner[0] != "len":
                call.arguments[inner[0]] = value
    found = [calls.get(at, ExpectedCall()) for at in range(min(counts) if counts else len(calls))]
    is_counted = counts or len(found) < _MOST_ITEMS  # or else the test searched all the calls for one
    return found if is_counted and all(call.name for call in found) else []


def cases(file: Path) -> Iterator[ParserCase]:
    """Yield each text that a test parses whole, and for which it expects calls."""
    model = re.sub(r"^test_|(_tool)?_parser$", "", file.stem if "tool_calls" not in file.stem else file.parent.name)
    for test, fixtures in _tests(_loaded(file)):
        owner = getattr(test, "__self__", None)
        for rows in itertools.product(*getattr(owner, "rows", []), *getattr(test, "rows", [])):
            _noted.clear()
            with suppress(Exception):
                _run(test, {name: value for row in rows for name, value in row.items()}, fixtures)
            for text in dict.fromkeys(text for text, _, _ in _noted):
                calls = _expected([(path, value) for parsed, path, value in _noted if parsed == text])
                if calls and Stub.__name__ not in text:  # or else a part of the text could not be made
                    yield ParserCase(model, test.__name__, text, calls)
