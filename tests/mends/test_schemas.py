import json

import pytest
from jsonschema import Draft202012Validator

from streamward.mends import schemas
from streamward.wire.conversation import Tool
from support.conversations import SCHEMAS

NULLABLE = {"anyOf": [{"$ref": "#/$defs/Point"}, {"type": "null"}], "default": None, "description": "Where."}
POINT = {
    "allOf": [{"properties": {"x": {"type": "number"}}}, {"properties": {"y": {"enum": [1, 2]}}}],
    "type": "object",
}
PYDANTIC = {"type": "object", "properties": {"at": NULLABLE, "pattern": {"type": "string"}}, "$defs": {"Point": POINT}}


def mended(mend, schema):
    return mend(Tool("t", schema=schema)).schema


@pytest.mark.parametrize("mend", [schemas.reshape, schemas.to_subset, schemas.drop_patterns])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (SCHEMAS["union at the root"], {"glob": "*"}, {"path": 1, "glob": 1}),
        (SCHEMAS["type list"], {"path": "a"}, {"path": 1}),
        (SCHEMAS["pattern"], {"path": "a"}, {"path": 1}),
        (SCHEMAS["references"], {"tree": {"kind": "dir", "children": [{"kind": "dir"}]}}, {"tree": {"kind": "x"}}),
        (PYDANTIC, {"at": {"x": 0.5, "y": 2}, "pattern": "a"}, {"pattern": 1}),
        (PYDANTIC, {}, {"at": {"x": "left"}}),
    ],
)
def test_a_mended_schema_still_tells_a_good_call_from_a_bad_one(mend, schema, good, bad):
    validator = Draft202012Validator(mended(mend, schema))
    validator.check_schema(validator.schema)
    assert validator.is_valid(good) and not validator.is_valid(bad)


def test_what_is_removed_is_said_in_the_description():
    assert mended(schemas.drop_patterns, SCHEMAS["pattern"])["properties"]["path"]["description"] == r'(pattern: "\\S")'
    assert "path | glob" in mended(schemas.reshape, SCHEMAS["union at the root"])["description"]
    at = mended(schemas.to_subset, PYDANTIC)["properties"]["at"]
    assert at["description"] == "Where. (may be null) (default: null)"
    assert at["properties"]["y"] == {"type": "integer", "description": "(enum: [1,2])"}


def test_references_that_multiply_are_not_all_inlined():
    levels = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcd"}} for n in range(30)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels}
    assert len(json.dumps(mended(schemas.to_subset, schema))) < 100 * len(json.dumps(schema))
