"""Properties of any mend, against strict vendors."""

import copy
import json
import random
import re

import pytest

from streamward.config.load import builtin_rules
from streamward.mends.mender import Lessons
from support.conversations import DAMAGES, Conversation, damage, kinds_for, valid
from support.mending import MUTE, at, once, run
from support.vendors import VENDORS

each_vendor = pytest.mark.parametrize("vendor", VENDORS.values(), ids=VENDORS)


def damaged(vendor, seed, kinds=None):
    rng = random.Random(seed)
    conversation = valid(rng, rng.randint(1, 3), ends_in_result=rng.random() < 0.5)
    for kind in kinds or rng.sample(kinds_for(vendor), rng.randint(1, 3)):
        damage(conversation, kind, vendor, rng)
    return conversation


def history(request):
    return request.get("messages") or request["input"]


def results(request):
    """The content of each, and whether it is flagged as an error."""
    for item in history(request):
        if item.get("role") == "tool" or item.get("type") == "function_call_output":
            yield item.get("content", item.get("output")), None
        for block in item["content"] if isinstance(item.get("content"), list) else []:
            if block["type"] == "tool_result":
                yield block["content"], block.get("is_error", False)


@each_vendor
def test_a_damaged_conversation_is_accepted_loses_nothing_and_invents_no_success(vendor):
    mended = 0
    for seed in range(60):
        conversation = damaged(vendor, seed)
        request = conversation.request(vendor)
        untouched, lessons = copy.deepcopy(request), Lessons()
        first = at(vendor, request, lessons=lessons)
        assert first.refusal is None, seed
        assert request == untouched, seed
        assert bool(first.marks) == bool(vendor.refusal(request)), seed
        mended += bool(first.marks)

        sent = json.dumps(first.sent)
        assert [text for text in conversation.said() if text not in sent] == [], seed
        asked = re.compile(r"<ask \w+>")
        assert asked.findall(sent) == asked.findall(json.dumps(request)), seed
        for content, is_error in results(first.sent):
            if not content.startswith("<out ") and content not in ("", "(no output)"):
                assert "outcome is unknown" in content and is_error is not False, seed

        assert json.dumps(at(vendor, request).sent) == sent, seed
        again = at(vendor, request, lessons=lessons)
        assert json.dumps(again.sent) == sent, seed
        assert len(again.wordings) == 1 + ("token_room" in first.marks), seed
    assert mended >= 5


@each_vendor
def test_a_valid_conversation_is_never_changed_whatever_its_caller_has_taught(vendor):
    lessons = Lessons()
    for seed, kind in enumerate(kinds_for(vendor)):
        at(vendor, damaged(vendor, seed, [kind]).request(vendor), lessons=lessons)
    for seed in range(10):
        conversation = valid(random.Random(seed), 3, ends_in_result=seed % 2)
        # Another conversation has other signatures and item ids.
        request = json.loads(
            re.sub(r"(rs_|msg_|fc_|anthropic-|openai-)", r"\g<1>9", json.dumps(conversation.request(vendor)))
        )
        assert at(vendor, request, lessons=lessons).sent is request
        assert all(mend.why != "defect" for mend in once(request, "No.", dialect=vendor.dialect).wordings[-1].mends)


@each_vendor
def test_the_next_turn_takes_one_request_and_begins_with_the_last_turns_bytes(vendor):
    for seed, kind in enumerate(DAMAGES):
        conversation, lessons = damaged(vendor, seed, [kind]), Lessons()
        before = at(vendor, conversation.request(vendor), lessons=lessons)
        more = valid(random.Random(seed), 9).turns
        last_ask = max(at for at, turn in enumerate(more[:-1]) if turn["role"] == "user")
        answer = {"role": "assistant", "text": "Done.", "signature": "own"}
        after = at(
            vendor, Conversation([*conversation.turns, answer, *more[last_ask:]]).request(vendor), lessons=lessons
        )
        assert len(after.wordings) == 1, kind
        assert json.dumps(history(after.sent)).startswith(json.dumps(history(before.sent))[:-1]), kind


def test_a_history_with_more_faults_than_a_turn_has_tries_comes_back_on_the_next():
    vendor, lessons = VENDORS["openai"], Lessons()
    request = damaged(vendor, 0, ["max_tokens", "sampling", "long id", "no properties"]).request(vendor)
    assert at(vendor, request, lessons=lessons).refusal
    assert at(vendor, request, lessons=lessons).refusal is None


@pytest.mark.parametrize("name", ["mistral", "anthropic", "responses"])
def test_junk_anywhere_in_a_request_breaks_no_mend(name):
    vendor, rng = VENDORS[name], random.Random(1)
    examples = [example for rule in builtin_rules().refusals for example in rule.examples]

    def places(node):
        for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
            yield node, key
            yield from places(node[key])

    def paths(node):
        for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
            yield (key,)
            yield from ((key, *rest) for rest in paths(node[key]))

    for seed in range(120):
        request = damaged(vendor, seed).request(vendor)
        inner = [
            (node, key) for node, key in places(request) if key not in ("messages", "input") or node is not request
        ]
        for node, key in rng.sample(inner, 6):
            node[key] = rng.choice([None, 7, "", "x", True, [], {}, [None], [[]], {"type": []}, {"$ref": "#"}])
        path = ".".join(map(str, rng.choice(list(paths(request)))))
        errors = [(example.status, example.body) for example in rng.sample(examples, 3)]
        refusals = iter(rng.sample([*errors, (400, MUTE), (400, MUTE), (400, f"{path}: No.")], 3))
        untouched = copy.deepcopy(request)
        run(request, lambda _, refusals=refusals: next(refusals, None), vendor.dialect)
        assert request == untouched
