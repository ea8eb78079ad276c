"""Checks values against a client's JSON Schema, within a budget of work and with nothing fetched.

The check is lenient. Keywords that could run for long (`pattern`, `uniqueItems`) or that negate (`not`, `if`) are
ignored, and `oneOf` is read as `anyOf`. So it may miss a mismatch, but one that it reports is real.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from streamward.guards.tool_calls.quick_check import CHECKED, Link, QuickCheck, allows_null
from streamward.table import Table
from streamward.wire.jsonio import Json, dumps

if TYPE_CHECKING:
    from jsonschema import ValidationError

#: The keys and positions that lead to a part of a value.
Path = tuple[str | int, ...]
_Errors = Iterable["ValidationError"]
_Keyword = Callable[[Any, Any, Any, Json], _Errors]

#: A step is about the work of entering one subschema, which takes some five microseconds.
_STEPS = 16_000
#: What else counts as a step: bytes of JSON that are written, parsed or compared, and members of a list or an object.
_WRITTEN, _PARSED, _COMPARED, _MEMBERS = 400, 80, 32, 8
_LARGEST_SCHEMA = 256_000
#: The library quotes the value in every error, which cannot be interrupted.
_LARGEST_VALUE = 500_000
_LONGEST_PROBLEM = 200
#: Parsed JSON takes up to so many times its text.
_PARSED_SIZE = 25
#: The steps that it takes to make the type for one subschema, and the bytes that the type takes.
_STEPS_OF_A_TYPE, _TYPE_SIZE = 6, 1500


class _Schema:
    """A schema that is ready for use. The library sees only the values that the quick check does not pass."""

    def __init__(self, text: bytes) -> None:
        self._root = _linked_schema(text)
        self.quick = QuickCheck(self._root)

    @cached_property
    def validator(self) -> Any:
        return _validator_class()(self._root)


_schemas = Table[bytes, _Schema](32_000_000)


class Budget(Struct, gc=False):
    """The work that is left to all the checks of one reply, during which no other stream is served."""

    steps: int = _STEPS

    def spend(self, steps: int) -> None:
        """Raise TimeoutError once the budget is used up."""
        self.steps -= steps
        if self.steps < 0:
            raise TimeoutError


#: The library has no way to hand an argument to its hooks.
_budget = ContextVar[Budget]("budget")


class Findings(NamedTuple):
    """How a value differs from its schema."""

    fits: bool
    #: Required keys that the value itself lacks. Those of its parts do not count.
    missing: tuple[str, ...] = ()
    #: Parts whose type the schema rules out.
    mistyped: frozenset[Path] = frozenset()


#: `examine`, for one schema and one budget.
Check = Callable[[Any], Findings | None]


def fits(value: Any, schema: Any, budget: Budget | None = None) -> bool | None:
    """Whether the value fits. None if the schema cannot be read, or the budget is used up."""
    errors = _errors(value, schema, budget)
    return None if errors is None else not errors


def problem(value: Any, schema: Any, budget: Budget | None = None) -> str | None:
    """Say in a sentence how the value fails to fit. None if it fits, or cannot be checked."""
    if not (errors := _errors(value, schema, budget)):
        return None
    error = errors[0]
    while error.context:  # of the alternatives, the one that the value follows furthest is the one that was meant
        error = max(error.context, key=lambda inner: len(inner.path))
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    message = error.message if len(error.message) <= _LONGEST_PROBLEM else f"...{error.message[-_LONGEST_PROBLEM:]}"
    return f"At `${place}`, {message}."


def examine(value: Any, schema: Any, budget: Budget | None = None) -> Findings | None:
    """Find how the value differs from the schema. None if the schema cannot be read, or the budget is used up."""
    errors = _errors(value, schema, budget)
    if not errors:
        return None if errors is None else Findings(True)
    # There is an error for each missing key, and each holds the whole list.
    lists = {id(error.schema): error.validator_value for error in errors if _lacks_a_key(error)}
    missing = {key: None for required in lists.values() for key in required if key not in value}  # type: ignore[union-attr]
    return Findings(False, tuple(missing), frozenset(_mistyped(errors)))


def _lacks_a_key(error: "ValidationError") -> bool:
    return error.validator == "required" and not error.path


def _errors(value: Any, schema: Any, budget: Budget | None) -> list["ValidationError"] | None:
    budget = budget or Budget()
    if not isinstance(schema, dict) or budget.steps <= 0:
        return None
    _budget.set(budget)
    try:
        text, written = dumps(schema), dumps(value)
        budget.spend((len(text) + len(written)) // _WRITTEN)
        if len(text) > _LARGEST_SCHEMA or len(written) > _LARGEST_VALUE:
            return None
        if (ready := _schemas.get(text)) is None:
            budget.spend(len(text) // _PARSED)
            ready = _Schema(text)
            _schemas.put(text, ready, size=len(text) * _PARSED_SIZE + ready.quick.types * _TYPE_SIZE)
            budget.spend(ready.quick.types * _STEPS_OF_A_TYPE)
        return [] if ready.quick.passes(written) else list(ready.validator.iter_errors(value))
    except Exception:  # a schema is the client's data, and the library may raise anything on a malformed one
        return None


def _mistyped(errors: _Errors, above: Path = ()) -> set[Path]:
    """The paths at which every alternative of the schema rules out the value's type."""
    paths: set[Path] = set()
    for error in errors:
        here = (*above, *error.path)
        if error.context:
            branches: dict[str | int | None, list[ValidationError]] = {}
            for inner in error.context:
                branches.setdefault(next(iter(inner.schema_path), None), []).append(inner)
            each = (_mistyped(branch, here) for branch in branches.values())
            possible = [found for found in each if here not in found]
            paths |= set.intersection(*possible) if possible else {here}
        elif error.validator in ("type", "enum", "const"):
            paths.add(here)
    return paths


def _linked_schema(text: bytes) -> Any:
    """Parse a schema and follow its references, once. The library would search the whole schema for each anchor."""
    nodes: list[Json] = []

    def noted(node: Json) -> Json:
        nodes.append(node)
        return node

    root = json.loads(text, object_hook=noted)
    anchors = {f"#{node['$anchor']}": node for node in nodes if isinstance(node.get("$anchor"), str)}
    for node in nodes:
        if isinstance(reference := node.get("$ref"), str):
            node["$ref"] = Link(anchors[reference] if reference in anchors else _pointed_at(root, reference))
        _to_one_draft(node)
    return root


def _pointed_at(root: Json, reference: str) -> Any:
    """Follow a JSON pointer. None if it leads nowhere, or to another document."""
    document, *steps = unquote(reference).split("/")
    node: Any = root if document == "#" else None
    try:
        for step in steps:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def _to_one_draft(node: Json) -> None:
    """Rewrite what older drafts mean otherwise. `$schema` would switch the library to a validator with no budget."""
    for key in ("$schema", "$id"):
        if isinstance(node.get(key), str):
            del node[key]
    if "patternProperties" in node:
        node.pop("additionalProperties", None)
    for key in ("exclusiveMinimum", "exclusiveMaximum"):  # draft 4
        if isinstance(node.get(key), bool):
            del node[key]


@cache
def _validator_class() -> Any:
    from jsonschema import Draft202012Validator as Stock
    from jsonschema.validators import create

    keywords = {name: _metered(name, Stock.VALIDATORS[name]) for name in CHECKED}
    keywords |= {"oneOf": keywords["anyOf"], "$ref": _metered("$ref", _linked)}
    return create(Stock.META_SCHEMA, keywords, applicable_validators=_entered)


def _entered(schema: Any) -> Iterable[tuple[str, Any]]:
    _budget.get().spend(1 + len(schema) // _MEMBERS)
    return schema.items()  # type: ignore[no-any-return]


def _linked(validator: Any, link: Link, instance: Any, _schema: Json) -> _Errors:
    return validator.descend(instance, link.target)  # type: ignore[no-any-return]


def _metered(name: str, keyword: _Keyword) -> Any:
    def run(validator: Any, argument: Any, instance: Any, schema: Json) -> Iterator["ValidationError"]:
        if instance is None and allows_null(schema):
            return
        budget = _budget.get()
        budget.spend(sum(len(each) for each in (argument, instance) if type(each) in (list, dict)) // _MEMBERS)
        if name in ("enum", "const"):
            budget.spend(len(dumps(argument)) // _COMPARED)
        for error in keyword(validator, argument, instance, schema) or ():
            budget.spend(1 + len(error.message) // _PARSED)
            yield error

    return run
