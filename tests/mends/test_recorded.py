"""Real requests and real errors, where the recordings are at hand."""

import json
import random
from itertools import pairwise

import pytest

from streamward.mends import schemas
from streamward.wire.common_codec import read_tool
from streamward.wire.dialects import dialect_at
from support import vendors
from support.mending import once, run
from support.simulation import SHARED

PLAIN = {"messages": [{"role": "user", "content": "Hello"}], "temperature": 0.2, "user": "u", "max_tokens": 100}


def recorded():
    if not (file := SHARED / "recordings" / "exchanges.jsonl").exists():
        pytest.skip("The recordings are not here.")
    for line in file.read_text().splitlines():
        row = json.loads(line)
        yield row, json.loads(row["request"]), dialect_at(row["path"].partition("?")[0]).name


def test_each_recorded_refusal_that_gives_a_lead_is_rightly_mended():
    mended = {}
    for row, request, dialect in recorded():
        tried = once(request, row["body"], row["status"], dialect=dialect) if row["status"] >= 400 else None
        if tried and tried.marks and tried.wordings[-1].mends[0].why != "plain":
            mended[tuple(tried.marks)] = tried.sent
    assert mended.pop(("thinking_switch",))["thinking"] == {"type": "disabled"}
    assert list(mended) == [("effort",), ("pairing",), ("developer_role",), ("no_system",), ("lone_reasoning",)]
    effort, paired, developer, system, reasoned = mended.values()
    assert effort["output_config"] == {"effort": "high"}
    assert [item.get("call_id") for item in paired["input"]] == [
        None,
        "call-a",
        "call-a",
        None,
        "call-b",
        "call-b",
        None,
    ]
    assert [message["role"] for message in developer["messages"]] == ["system", "user"]
    assert system["messages"] == [{"role": "user", "content": "You are a helpful assistant.\n\nHello"}]
    assert [item["role"] for item in reasoned["input"]] == ["user", "assistant", "user"]


def test_no_request_that_a_provider_accepted_is_taken_to_have_a_defect():
    for row, request, dialect in recorded():
        if row["status"] == 200:
            tried = once(request, "No.", dialect=dialect).wordings[-1]
            assert all(mend.why != "defect" for mend in tried.mends), row["file"]


def test_no_recorded_error_about_something_else_changes_a_plain_request():
    if not (files := sorted((SHARED / "recordings" / "errors").glob("*.json"))):
        pytest.skip("The recordings are not here.")
    errors = {file.stem: json.loads(file.read_text()) for file in files}
    changed = [name for name, error in errors.items() if once(PLAIN, error["body"], error["status"]).marks]
    # The first asks for thinking to be turned off, and the others say only "invalid request".
    assert changed == ["alibaba-400-bad-request", "openrouter-400-bad-request", "pollinations-500-server"]


def is_unpaired(items, dialect):
    if dialect == "chat":
        return vendors.unpaired(items)
    if dialect == "responses":
        kinds = ("function_call", "function_call_output")
        made, answered = (sorted(item["call_id"] for item in items if item.get("type") == kind) for kind in kinds)
        return made != answered
    for before, blocks in pairwise([[], *map(vendors.blocks, items), []]):
        made = sorted(block["id"] for block in before if block["type"] == "tool_use")
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if made != sorted(answered) or any(block["type"] != "tool_result" for block in blocks[: len(made)]):
            return True
    return False


def test_a_recorded_history_that_is_shuffled_is_paired_again():
    rng, damaged = random.Random(0), 0
    for row, request, dialect in recorded():
        key = "input" if dialect == "responses" else "messages"
        if not isinstance(items := request.get(key), list) or len(items) < 3 or request.get("previous_response_id"):
            continue
        for _ in range(4):
            shuffled = list(items)
            shuffled.insert(rng.randrange(len(items)), rng.choice(items))
            shuffled.pop(rng.randrange(len(shuffled)))

            def refuses(sent, key=key, dialect=dialect):
                return (400, "No.") if is_unpaired(sent[key], dialect) else None

            mended = run(request | {key: shuffled}, refuses, dialect)
            assert mended.refusal is None, row["file"]
            damaged += bool(mended.marks)
    assert damaged > 100


def test_every_recorded_tool_schema_can_be_put_in_geminis_subset():
    for row, request, _ in recorded():
        tools = [tool for tool in request.get("tools") or [] if "name" in tool.get("function", tool)]
        tools = [{"name": "t", "parameters": schemas.to_subset(read_tool(tool)).schema or {}} for tool in tools]
        assert next(vendors.gemini(PLAIN | {"tools": tools}), None) is None, row["file"]
