"""The schema check is lenient, bounded, and fetches nothing."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from streamward.guards.tool_calls.quick_check import QuickCheck
from streamward.guards.tool_calls.schema import Budget, examine, fits, problem

PERSON = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"name": {"type": "string"}, "home": {"anyOf": [{"$ref": "#/$defs/place"}, {"type": "null"}]}},
    "required": ["name"],
    "$defs": {"place": {"type": "object", "properties": {"floor": {"type": "integer"}}, "required": ["floor"]}},
}
BACKTRACKS, BAIT = "^(a+)+$", "a" * 64 + "!"


def test_findings_name_what_is_missing_and_what_has_the_wrong_type():
    assert fits({"name": "Ada", "home": None}, PERSON) is True
    assert examine({"home": {"floor": "3"}}, PERSON) == (False, ("name",), {("home", "floor")})
    assert examine({"name": "Ada", "home": {}}, PERSON) == (False, (), set())
    assert examine({"name": "Ada", "home": "{}"}, PERSON) == (False, (), {("home",)})


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        (None, {"type": "string", "nullable": True}),
        (None, {"type": ["string", "null"], "enum": ["F", "C"], "minLength": 1}),
        (0.5, {"minimum": 0, "exclusiveMinimum": True}),
        ("ab", {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]}),
        (BAIT, {"pattern": BACKTRACKS}),
        ({BAIT: 1}, {"patternProperties": {BACKTRACKS: {}}, "additionalProperties": False}),
        ([BAIT], {"items": {"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": BACKTRACKS}}),
    ],
)
def test_older_drafts_are_understood_and_patterns_are_never_run(value, schema):
    assert fits(value, schema) is True


def doubling(depth):
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(depth)}
    return {"$ref": "#/$defs/d0", "$defs": levels | {f"d{depth}": {}}}


@pytest.mark.parametrize(
    "schema",
    [{"$ref": "#"}, doubling(40), {"$ref": "other.json"}, {"type": "STRING"}, {"required": True}, "object", None],
    ids=["endless", "exponential", "another document", "unknown type", "malformed", "no object", "none"],
)
def test_a_schema_that_cannot_be_read_means_no_check(schema):
    assert fits({"a": 1}, schema) is None


def test_anchors_and_escaped_pointers_are_followed():
    definitions = {"a/b": {"$anchor": "number", "type": "integer"}}
    for reference in ("#number", "#/$defs/a~1b", "#/%24defs/a~1b"):
        schema = {"items": {"$ref": reference}, "$defs": definitions}
        assert (fits([1] * 2000, schema), fits(["1"], schema)) == (True, False)


def test_all_the_checks_of_a_reply_share_one_budget():
    budget = Budget()
    assert fits({"name": "Ada"}, PERSON, budget) is True
    assert fits(1, doubling(40), budget) is None
    assert fits({"name": "Ada"}, PERSON, budget) is None


def test_a_problem_names_its_place():
    assert (
        problem({"name": "Ada", "home": {"floor": "3"}}, PERSON) == "At `$.home.floor`, '3' is not of type 'integer'."
    )
    assert problem({"name": "Ada"}, PERSON) is None


def test_a_healthy_value_is_not_walked():
    budget, people = Budget(), [{"name": "Ada", "home": {"floor": 3}}] * 5000
    schema = {"type": "array", "items": PERSON, "$defs": PERSON["$defs"]}
    assert fits(people, schema, budget) is True and budget.steps > Budget().steps * 0.9


SCALARS = [None, True, False, 0, 1, 2, 1.0, 1.5, -3, "", "a", "é😀", "1"]


def some_value(rng, depth=2):
    kind, count = rng.randrange(4 if depth else 2), rng.randrange(3)
    if kind == 2:
        return [some_value(rng, depth - 1) for _ in range(count)]
    return {key: some_value(rng, depth - 1) for key in rng.sample("abc", count)} if kind == 3 else rng.choice(SCALARS)


def some_schema(rng, depth=2):
    def inner():
        return some_schema(rng, depth - 1) if depth and rng.random() < 0.7 else rng.random() < 0.6

    limits = ["minimum", "exclusiveMaximum", "maxLength", "minItems", "maxProperties"]
    makers = dict.fromkeys(limits, lambda: rng.randrange(3)) | dict.fromkeys(["items", "additionalProperties"], inner)
    makers |= dict.fromkeys(["anyOf", "allOf", "prefixItems"], lambda: [inner(), inner()])
    makers |= {"enum": lambda: rng.sample(SCALARS, 4), "const": lambda: rng.choice(SCALARS)}
    makers |= {"required": lambda: rng.sample("abc", 1), "properties": lambda: {"a": inner(), "b": inner()}}
    kinds = rng.sample(["string", "integer", "number", "boolean", "array", "object"], rng.randint(1, 2))
    typed = rng.choice([{"type": kinds}, {"type": kinds[0]}, {"type": "object"}, {}])
    return typed | {keyword: makers[keyword]() for keyword in rng.sample(sorted(makers), rng.randrange(4))}


def test_the_quick_check_passes_nothing_that_the_library_refuses():
    rng, passed = random.Random(3), 0
    values = [some_value(rng) for _ in range(40)]
    for schema in (some_schema(rng) for _ in range(800)):
        quick, full = QuickCheck(schema), Draft202012Validator(schema)
        for value in (value for value in values if quick.passes(json.dumps(value).encode())):
            assert full.is_valid(value), (value, schema)
            passed += 1
    assert passed > 2000
