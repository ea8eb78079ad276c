"""Reported faults and recorded exchanges, and the examples in the rules."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from streamward.config.call_formats import CallExample, CallFormat
from streamward.config.load import builtin_rules
from streamward.demo.script import Reply
from streamward.guards.tool_calls.examples import call_problem
from support.call_turns import received
from support.simulation import SHARED, config_of, simulate
from support.wire_tools import DIALECT

LS = ("shell", {"command": "ls src"})
#: The calls that the client must get, and the number of upstream requests.
WANTED = {
    **dict.fromkeys(["args-as-object", "args-cumulative", "args-empty-object-prefix"], ([LS], 1)),
    **dict.fromkeys(["block-input-in-start", "call-phantom-nameless", "leak-bare-json", "leak-dsml"], ([LS], 1)),
    **dict.fromkeys(["leak-dsml-hollow-call", "leak-harmony", "leak-qwen-xml", "leak-qwen-xml-messages"], ([LS], 1)),
    **dict.fromkeys(["name-glm-suffix", "name-harmony-suffix", "name-prefix"], ([LS], 1)),
    **dict.fromkeys(["leak-kimi-in-reasoning", "leak-qwen-in-reasoning"], ([LS], 2)),
    **dict.fromkeys(["tool-finish-no-call", "tool-finish-no-content"], ([LS], 2)),
    "args-raw-newline": ([("write", {"path": "n.txt", "text": "one\ntwo"})], 1),
    "args-stringified-array": ([("edit", {"path": "a.py", "edits": [{"old": "x", "new": "y"}]})], 1),
    "args-object-for-string": (
        [("write", {"path": "package.json", "content": '{"name": "game", "version": "1.1.0"}'})],
        1,
    ),
    "args-empty-string": ([("read_graph", {})], 1),
    "call-inside-parse-error": ([("write", {"content": "hello", "path": "note.txt"})], 1),
    "args-two-objects": ([LS, ("shell", {"command": "ls docs"})], 1),
}
shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the recordings are not here")


def rows(path):
    return map(json.loads, (SHARED / path).read_text().splitlines())


def played(name):
    case = next(case for case in (*rows("field/cases.jsonl"), *rows("field/cases-2.jsonl")) if case["name"] == name)
    replies = [Reply([reply["body"].encode()], reply["status"]) for reply in case["upstream"]]
    return case["dialect"], simulate(*replies, request=case["request"], dialect=DIALECT[case["dialect"]])


@shared
@pytest.mark.parametrize("name", WANTED)
def test_a_reported_fault_ends_in_the_call_that_was_meant(name):
    dialect, result = played(name)
    text, calls = received(dialect, result)
    assert (calls, len(result.requests)) == WANTED[name]
    assert text.strip() in ("", "I will look.", "I will list them first.")


@shared
def test_reported_faults_that_persist_end_truthfully():
    _, escape = played("args-invalid-escape")
    assert (escape.calls[0][2], len(escape.requests)) == ('{"command": "printf \\x00"}', 2)
    assert b"tool_call_flawed" in escape.wire
    assert played("tool-finish-no-call-sticky")[1].status == 502


@shared
def test_recorded_exchanges_with_tools_need_no_second_request_and_keep_their_calls():
    """But for three calls that are wrong, and five that end in `stop` or lack an id."""
    marks = Counter()
    for row in rows("recordings/exchanges.jsonl"):
        request = json.loads(row["request"])
        dialect = next((DIALECT[name] for name in DIALECT if name in row["path"]), None)
        if row["status"] == 200 and dialect and request.get("tools"):
            reply = Reply([row["body"].encode()], headers={"content-type": row["content_type"]})
            result = simulate(reply, request=request, dialect=dialect)
            mark = re.search(rb"tool_call_(repaired|lifted|dropped|flawed|mismatch)", result.wire)
            marks["asked again" if len(result.requests) > 1 else mark and mark[1].decode()] += 1
    assert marks.pop(None) > 400
    assert marks == {"asked again": 2, "mismatch": 1, "repaired": 5}


def test_every_format_has_examples_and_they_hold():
    for rule in builtin_rules().call_formats:
        assert any(example.calls for example in rule.examples), rule.name
        assert not any(call_problem(example, config_of().plan(example.model)) for example in rule.examples), rule.name


def test_an_example_that_does_not_hold_says_what_the_client_got():
    example = CallExample(text="<run>ls</run>", calls=[{"command": "ls"}])
    assert "the client got answer '<run>ls</run>' and calls []" in call_problem(example, config_of().plan("m"))


def test_the_format_in_the_docs_works_as_a_users_own_rule(tmp_path):
    page = (Path(__file__).parents[3] / "docs/tool-calls.md").read_text()
    (file := tmp_path / "acme.yaml").write_text(page.partition("```yaml\n")[2].partition("```")[0])
    plan = config_of(rules=[str(file)]).plan("m")
    assert call_problem(plan.rules.call_formats[0].examples[0], plan) is None


def test_a_parameter_may_have_a_skipped_word_before_its_key(tmp_path):
    rule = {"name": "acme", "call": ["<run $name> $parameters </run>"], "parameter": ["<set $skip:$key>$value</set>"]}
    (file := tmp_path / "acme.yaml").write_text(json.dumps({"call_formats": [rule]}))
    example = CallExample(text="<run shell><set 1:command>ls</set></run>", calls=[{"command": "ls"}])
    assert call_problem(example, config_of(rules=[str(file)]).plan("m")) is None


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"call": ["<run $nmae> $arguments"]}, "needs $object, or $name"),
        ({"call": ["<run $name> $parameters"]}, "needs `parameter`"),
        ({"call": ["$name $arguments"]}, "nothing marks the start"),
        ({"call": ["<run $name> $parameters"], "parameter": ["<$key>$value"]}, "after its value"),
    ],
)
def test_a_faulty_template_is_refused_with_the_reason(fields, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        CallFormat(name="acme", **fields)
