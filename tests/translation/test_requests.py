"""A request in one API, as a target of another gets it. The shapes are those that Claude Code and Codex send."""

import json
import random

import pytest

from streamward.demo.script import body
from streamward.wire.losses import losses
from streamward.wire.porting import Inexpressible
from streamward.wire.translation.requests import translate
from support import conversations
from support.tellers import Said
from support.translating import PAIRS, SCHEMA, asking, final, history_key, says, through
from support.vendors import VENDORS
from support.wire_tools import DIALECT

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR4nGNgYGD4DwABBAEAX+XDSwAAAABJRU5ErkJggg=="
IMAGE_URL = f"data:image/png;base64,{PIXEL}"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
MARK = {"cache_control": {"type": "ephemeral"}}
PATCH = '*** Begin Patch\n*** Add File: a.txt\n+"high"\n*** End Patch\n'
APPLY_PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: hunk+"},
}
TOOL_SEARCH = {"type": "tool_search", "execution": "client", "description": "Finds tools.", "parameters": SCHEMA}
NATIVE = {"chat": "openai", "responses": "responses", "messages": "anthropic"}


def converted(client, target, data):
    request = DIALECT[client].request(json.dumps(data).encode(), data)
    return translate(request, DIALECT[client], DIALECT[target], "main", "m")


def sent(client, target, *history, **fields):
    return json.loads(converted(client, target, asking(client, *history, **fields)).request.body)


def user(content):
    return {"role": "user", "content": content}


def text(words):
    return {"type": "text", "text": words}


def uses(*ids):
    return {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": id, "name": "ls", "input": {"path": id}} for id in ids],
    }


def result(id, content, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content} | more


def call(id, name="ls", **more):
    return {"type": "function_call", "call_id": id, "name": name, "arguments": "{}"} | more


def output(id, said="ok"):
    return {"type": "function_call_output", "call_id": id, "output": said}


def function(name, **more):
    return {"type": "function", "name": name, "parameters": SCHEMA} | more


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": f"About {name}.", "tools": list(tools)}


def tool_names(data):
    return [tool.get("function", tool)["name"] for tool in data.get("tools", ())]


# Claude Code


def test_claude_codes_request_in_chat():
    system = [text("x-anthropic-billing-header: cc_version=2.1.358.5d6;"), text("Be an agent.") | MARK]
    history = [
        user([text("Note"), text("the tides.")]),
        {"role": "system", "content": "Today is Monday."},
        uses("a", "b"),
    ]
    history.append(
        user([result("b", "Exit code 1", is_error=True), result("a", [text("See:"), IMAGE]), text("Go on.") | MARK])
    )
    settings = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "medium"}, "metadata": {"user_id": "u"}}
    edits = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    translation = converted(
        "messages", "chat", asking("messages", *history, system=system, context_management=edits, **settings)
    )
    calls = [
        {"id": id, "type": "function", "function": {"name": "ls", "arguments": f'{{"path":"{id}"}}'}} for id in "ab"
    ]
    assert translation.request.data == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": 4096,
        "reasoning_effort": "medium",
        "tools": asking("chat")["tools"],
        "messages": [
            {"role": "system", "content": "Be an agent."},
            user("Note\n\nthe tides."),
            user("<system>\nToday is Monday.\n</system>"),
            {"role": "assistant", "content": None, "tool_calls": calls},
            {
                "role": "tool",
                "tool_call_id": "a",
                "content": "See:\n\n(The result has an attachment, which is in the next message.)",
            },
            {"role": "tool", "tool_call_id": "b", "content": "Error: Exit code 1"},
            user(
                [text("Attached to the result of the call a:"), {"type": "image_url", "image_url": {"url": IMAGE_URL}}]
            ),
            user("Go on."),
        ],
    }
    assert translation.left_out == ["cache_marks", "context_management"]


def test_claude_codes_request_in_responses():
    history = [
        user("Hi"),
        {"role": "system", "content": "It is Monday."},
        uses("a"),
        user([result("a", [IMAGE]) | MARK]),
    ]
    data = sent(
        "messages", "responses", *history, system="Be an agent.", thinking={"type": "enabled", "budget_tokens": 5000}
    )
    assert data["input"] == [
        user("Hi"),
        {"role": "developer", "content": "It is Monday."},
        call("a", arguments='{"path":"a"}'),
        output("a", [{"type": "input_image", "image_url": IMAGE_URL}]),
    ]
    assert (data["instructions"], data["store"], data["tools"][0]["strict"]) == ("Be an agent.", False, False)
    assert data["reasoning"] == {"effort": "medium", "summary": "auto"}


def test_a_deferred_tool_is_declared_from_when_it_is_loaded_until_it_is_removed():
    tools = [{"name": name, "input_schema": SCHEMA, "defer_loading": name != "ls"} for name in ("edit", "fetch", "ls")]
    found = [user("Hi"), uses("a"), user([result("a", [{"type": "tool_reference", "tool_name": "fetch"}])])]
    added = {
        "role": "system",
        "content": [{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "edit"}}],
    }
    removed = {
        "role": "system",
        "content": [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "ls"}}],
    }
    histories = (found[:1], found, [*found, added], [*found, added, removed])
    names = [tool_names(sent("messages", "chat", *history, tools=tools)) for history in histories]
    assert names == [["ls"], ["ls", "fetch"], ["ls", "fetch", "edit"], ["fetch", "edit"]]
    hosted_search = {"type": "tool_search_tool_bm25_20251119", "name": "search"}
    assert tool_names(sent("messages", "chat", tools=[*tools, hosted_search])) == ["edit", "fetch", "ls"]


def test_documents_of_text_and_search_results_become_text():
    document = {
        "type": "document",
        "title": "Tides",
        "source": {"type": "text", "media_type": "text/plain", "data": "High."},
    }
    found = {"type": "search_result", "title": "Moon", "source": "https://a.example", "content": [text("It pulls.")]}
    said = sent("messages", "chat", user([document, found]))["messages"][0]["content"]
    assert said == "Tides\nHigh.\n\nMoon\nhttps://a.example\n\nIt pulls."


# Codex


def test_what_the_model_said_in_one_go_is_one_message_with_its_results_right_after():
    commentary = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]}
    rules = [{"role": "developer", "content": words} for words in ("Be an agent.", "No sandbox.")]
    late = {"role": "developer", "content": "Approved."}
    history = [*rules, user("Hi"), call("a"), commentary, call("b"), late, output("b"), output("a")]
    messages = sent("responses", "chat", *history)["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert (messages[0]["content"], messages[2]["content"]) == ("Be an agent.\n\nNo sandbox.", "Looking.")
    assert (
        [one["id"] for one in messages[2]["tool_calls"]] == [one["tool_call_id"] for one in messages[3:5]] == ["a", "b"]
    )


@pytest.mark.parametrize("target", ["chat", "messages"])
def test_a_custom_tool_is_a_function_of_one_string_and_comes_back_as_a_custom_call(target):
    request, arguments = asking("responses", tools=[APPLY_PATCH]), json.dumps({"input": PATCH})
    turn = through("responses", target, says(target, Said(calls=(("apply_patch", arguments),))), request=request)
    (item,) = turn.events[-1]["response"]["output"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "apply_patch", PATCH)
    assert b"start: hunk+" in turn.requests[0].body
    answer = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "Done."}
    said = sent("responses", target, user("Hi"), item, answer, tools=[APPLY_PATCH])["messages"][1]
    given = (
        json.loads(said["tool_calls"][0]["function"]["arguments"]) if target == "chat" else said["content"][0]["input"]
    )
    assert given == {"input": PATCH}


def test_tools_of_namespaces_get_distinct_short_names_and_their_calls_get_the_namespace_back():
    spaces = [
        ("mcp__a__", "b__c"),
        ("mcp__a__b", "c"),
        ("files", "read"),
        ("mcp." + "x" * 70, "read"),
        ("mcp." + "y" + "x" * 69, "read"),
    ]
    tools = [function("files__read"), *(namespace(space, function(name)) for space, name in spaces)]
    names = tool_names(sent("responses", "chat", tools=tools))
    assert len(set(names)) == 6 and all(len(name) <= 64 and "." not in name for name in names)
    said = Said(calls=tuple((name, '{"path": "a"}') for name in names))
    items = final(
        "responses", through("responses", "chat", says("chat", said), request=asking("responses", tools=tools))
    )["output"]
    assert [(item.get("namespace"), item["name"]) for item in items] == [(None, "files__read"), *spaces]
    past = [call(f"c{at}", name, namespace=space) for at, (space, name) in enumerate(spaces)]
    calls = sent("responses", "chat", user("Hi"), *past, tools=tools)["messages"][1]["tool_calls"]
    assert [one["function"]["name"] for one in calls] == names[1:]


def test_codexs_search_for_tools_is_run_by_the_client_and_what_it_finds_is_declared():
    tools = [TOOL_SEARCH, {"type": "web_search"}]
    said = Said(calls=(("tool_search", '{"path": "goals"}'),))
    turn = through("responses", "chat", says("chat", said), request=asking("responses", tools=tools))
    (item,) = turn.events[-1]["response"]["output"]
    assert (item["type"], item["execution"], item["arguments"]) == ("tool_search_call", "client", {"path": "goals"})
    assert turn.mark["translated"]["left_out"] == ["tools.web_search"]
    found = [namespace("goals", function("update", defer_loading=True))]
    answer = {"type": "tool_search_output", "call_id": item["call_id"], "execution": "client", "tools": found}
    data = sent("responses", "chat", user("Hi"), item, answer, tools=tools)
    assert tool_names(data) == ["tool_search", "goals__update"]
    assert [message["role"] for message in data["messages"]] == ["user", "assistant", "tool"]


def test_codex_gets_exactly_one_compaction_item_which_any_target_can_go_on_from():
    request = asking("responses", user("Note the tides."), {"type": "compaction_trigger"})
    turn = through("responses", "chat", says("chat", Said("High tide is noted.", "Hm.")), request=request)
    (item,) = [event["item"] for event in turn.events if event["type"] == "response.output_item.done"]
    assert item["type"] == "compaction" and "tools" not in turn.requests[0].json
    for api in ("chat", "messages", "responses"):
        later = through(
            "responses", api, says(api, Said("Next.")), request=asking("responses", user("Note the tides."), item)
        )
        assert b"High tide is noted." in later.requests[0].body and b"streamward" not in later.requests[0].body


@pytest.mark.parametrize("said", [Said(" "), Said("High tide is", finish="length")])
def test_a_summary_that_is_blank_or_cut_never_replaces_the_history(said):
    request = asking("responses", user("Note the tides."), {"type": "compaction_trigger"})
    turn = through("responses", "chat", says("chat", said), request=request)
    assert turn.status == 502 and "no whole summary" in turn.error["message"]


# Settings


@pytest.mark.parametrize(
    ("client", "target", "given", "expected"),
    [
        ("chat", "messages", {}, {"max_tokens": 32000, "thinking": None, **MARK}),
        (
            "chat",
            "messages",
            {"max_completion_tokens": 9, "stop": "x", "temperature": 1.5},
            {"max_tokens": 9, "stop_sequences": ["x"], "temperature": 1},
        ),
        (
            "chat",
            "messages",
            {"reasoning_effort": "minimal", "temperature": 0},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}, "temperature": None},
        ),
        (
            "chat",
            "messages",
            {"reasoning_effort": "high", "tool_choice": "required"},
            {"thinking": None, "tool_choice": {"type": "any"}},
        ),
        ("chat", "responses", {"max_tokens": 1, "seed": 7}, {"max_output_tokens": 16, "seed": None}),
        (
            "responses",
            "messages",
            {"parallel_tool_calls": False},
            {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
        ),
        (
            "responses",
            "chat",
            {"tools": [], "tool_choice": "auto", "parallel_tool_calls": False},
            {"tools": None, "tool_choice": None, "parallel_tool_calls": None},
        ),
        (
            "responses",
            "chat",
            {"prompt_cache_key": "k", "text": {"format": {"type": "json_object"}}},
            {"prompt_cache_key": None, "response_format": {"type": "json_object"}},
        ),
        (
            "messages",
            "chat",
            {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}},
            {"reasoning_effort": "none", "thinking": None},
        ),
        (
            "messages",
            "chat",
            {"tool_choice": {"type": "tool", "name": "ls"}},
            {"tool_choice": {"type": "function", "function": {"name": "ls"}}},
        ),
    ],
)
def test_settings_take_the_targets_names_and_never_conflict(client, target, given, expected):
    data = sent(client, target, **given)
    assert {key: data.get(key) for key in expected} == expected


def test_an_output_schema_is_fitted_to_each_strict_mode():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    asked = {"type": "json_schema", "json_schema": {"name": "tide", "schema": schema}}
    shut = schema | {"additionalProperties": False}
    assert sent("chat", "messages", response_format=asked)["output_config"]["format"]["schema"] == shut
    for given, is_strict in ((shut, False), (shut | {"required": ["a"]}, True)):
        data = sent("messages", "responses", output_config={"format": {"type": "json_schema", "schema": given}})
        assert (data["text"]["format"]["schema"], data["text"]["format"]["strict"]) == (given, is_strict)


def test_what_is_left_out_is_named_but_never_in_the_clients_own_words():
    fields = {"logit_bias": {"1": 5}, "seed": 7, "<script> and a secret": 1, "logprobs": False}
    assert converted("chat", "messages", asking("chat", **fields)).left_out == ["logit_bias", "other", "seed"]


@pytest.mark.parametrize(
    ("client", "target", "fields", "cause"),
    [
        ("chat", "messages", {"n": 2}, "several answers"),
        ("chat", "messages", {"grammar": "root ::= 'a'"}, "grammar"),
        (
            "chat",
            "responses",
            {"messages": [user([{"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}])]},
            "audio",
        ),
        ("chat", "responses", {"messages": [{"role": "user", "parts": ["Hi"]}]}, "not understood"),
        ("responses", "chat", {"input": [{"type": "item_reference", "id": "msg_1"}]}, "stored"),
        ("responses", "chat", {"input": [{"type": "compaction", "encrypted_content": "gAAA"}]}, "compacted"),
        ("responses", "chat", {"input": [user([{"type": "input_file", "file_id": "file-1"}])]}, "stored"),
        ("responses", "chat", {"tool_choice": {"type": "web_search"}}, "web_search"),
        ("responses", "chat", {"tools": [function("ls"), {"type": "local_shell"}]}, "local_shell"),
        ("messages", "chat", {"messages": [user([{"type": "hologram"}])]}, "hologram"),
        ("messages", "chat", {"tools": [{"type": "computer_20250124", "name": "computer"}]}, "computer_20250124"),
    ],
)
def test_a_request_that_would_lose_what_it_relies_on_is_not_converted(client, target, fields, cause):
    with pytest.raises(Inexpressible, match=cause):
        converted(client, target, asking(client) | fields)


# Properties


def generated(rng, api):
    conversation = conversations.valid(rng, rng.randint(1, 4))
    for at in reversed(range(2, len(conversation.turns))):
        if conversation.turns[at]["role"] != "tool" and rng.random() < 0.2:
            conversation.turns.insert(at, {"role": "system", "text": f"<note {at}>"})
    for turn in (
        conversation.turns if rng.random() < 0.5 else ()
    ):  # as from a server that numbers each reply's calls anew
        for one in [*turn.get("calls", ()), *([turn] if "id" in turn else ())]:
            one["id"] = f"functions.ls:{one['id'][-1]}"
    return conversation


def flat(data, api):
    """What the prompt is made of, in order. Messages joins the results and the user's next words."""
    items = data[history_key(api)]
    return [(item["role"], block) for item in items for block in item["content"]] if api == "messages" else items


@pytest.mark.parametrize(("client", "target"), PAIRS)
def test_a_converted_history_only_ever_grows_and_loses_nothing_that_was_said(client, target):
    for seed in range(15):
        turns, before = generated(random.Random(seed), client).turns, None
        for end in (at for at, turn in enumerate([*turns, {"role": "assistant"}]) if turn["role"] == "assistant"):
            translation = converted(
                client, target, conversations.Conversation(turns[:end]).request(VENDORS[NATIVE[client]])
            )
            data = translation.request.data
            history, rest = flat(data, target), {key: data[key] for key in data if key != history_key(target)}
            assert before is None or (history[: len(before[0])], rest) == before, seed
            before = history, rest
        assert losses(translation.original.conversation, translation.request.conversation) <= {"reasoning"}, seed


@pytest.mark.parametrize("vendor", VENDORS.values(), ids=VENDORS)
def test_the_strict_vendors_take_converted_requests(vendor):
    def strict(request):
        refusal = vendor.refusal(request.json)
        return body(refusal[1], refusal[0]) if refusal else says(vendor.dialect, Said("Taken."))(request)

    for seed, client in enumerate([api for api in NATIVE if api != vendor.dialect] * 2):
        request = generated(random.Random(seed), client).request(VENDORS[NATIVE[client]])
        turn = through(client, vendor.dialect, strict, request=request)
        assert turn.status == 200, (client, seed, turn.error)
        assert len(turn.requests) == 1 or vendor.name not in ("anthropic", "responses")


def slots(value):
    for key in range(len(value)) if isinstance(value, list) else list(value) if isinstance(value, dict) else ():
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize(("client", "target"), PAIRS)
def test_a_request_with_values_of_the_wrong_type_is_converted_or_skipped(client, target):
    odd = [None, 0, True, "", "\ud83d", [], [None], ["x"], [{}], {}, {"type": "x"}, {"type": []}]
    rng, skipped = random.Random(5), 0
    sound = json.dumps(generated(rng, client).request(VENDORS[NATIVE[client]]))
    for _ in range(100):
        data = json.loads(sound)
        holder, key = rng.choice([slot for slot in slots(data) if slot[1] != "messages"])
        holder[key] = rng.choice(odd)
        try:
            assert history_key(target) in converted(client, target, data).request.data
        except Inexpressible:
            skipped += 1
    assert (
        skipped < 50
        and history_key(target) in converted(client, target, asking(client) | {history_key(client): []}).request.data
    )


@pytest.mark.parametrize(
    ("client", "target", "flags", "ending", "left_out"),
    [
        ("messages", "chat", {}, "only the rest", ["prefill"]),
        ("messages", "responses", {}, "only the rest", ["prefill"]),
        ("chat", "responses", {"prefix": True}, "only the rest", ["prefill"]),
        ("chat", "messages", {"prefix": True}, "It is", []),
        ("chat", "messages", {}, "Go on.", []),
        ("responses", "messages", {}, "Go on.", []),
        ("responses", "chat", {}, "It is", []),
    ],
)
def test_a_last_message_of_the_assistants_keeps_its_meaning(client, target, flags, ending, left_out):
    translation = converted(
        client, target, asking(client, user("Hi"), {"role": "assistant", "content": "It is"} | flags)
    )
    messages = translation.request.conversation.messages
    assert (messages[1].text, translation.left_out) == ("It is", left_out) and ending in messages[-1].text


def answering(schema):
    return {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}


def test_the_bounds_of_strict_schemas_reach_messages_as_words():
    days = {"type": "array", "minItems": 1, "items": {"type": "integer", "minimum": 0, "description": "A day."}}
    schema = {"type": "object", "properties": {"minimum": days}, "additionalProperties": False}
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schema, "strict": name == "a"}} for name in "ab"
    ]
    translation = converted("chat", "messages", asking("chat", tools=tools, response_format=answering(schema)))
    data, day = translation.request.data, {"type": "integer", "description": "A day. (minimum: 0)"}
    plain = schema | {"properties": {"minimum": days | {"items": day}}}
    assert [tool["input_schema"] for tool in data["tools"]] == [plain, schema]
    assert (data["output_config"]["format"]["schema"], translation.left_out) == (plain, ["bounds"])


@pytest.mark.parametrize("free", [{"type": "object"}, {"properties": {}, "additionalProperties": {"type": "string"}}])
def test_a_schema_with_free_keys_reaches_messages_as_words(free):
    data = sent("chat", "messages", response_format=answering({"type": "object", "properties": {"tags": free}}))
    assert "output_config" not in data and '"tags"' in data["system"][-1]["text"]


@pytest.mark.parametrize(("client", "target"), [("chat", "responses"), ("responses", "chat")])
def test_json_mode_has_the_word_where_openai_looks_for_it(client, target):
    asked = (
        {"response_format": {"type": "json_object"}}
        if client == "chat"
        else {"text": {"format": {"type": "json_object"}}}
    )
    system = {"role": "system", "content": "Give JSON." if client == "chat" else "Give an object."}
    assert "JSON" in json.dumps(sent(client, target, system, user("Hi"), **asked)[history_key(target)])


def test_a_system_prompt_alone_is_the_input_of_responses():
    data = sent("chat", "responses", {"role": "system", "content": "Write a poem."})
    assert data["input"] == [{"role": "developer", "content": "Write a poem."}] and "instructions" not in data


def test_an_image_gets_the_type_that_its_bytes_show():
    image = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{PIXEL}"}}
    assert sent("chat", "messages", user([image]))["messages"][0]["content"] == [IMAGE]


@pytest.mark.parametrize(("more", "status"), [(None, 200), ([], 200), (["message.output_text.logprobs"], 400)])
def test_a_model_with_no_encrypted_reasoning_is_asked_without_it(more, status):
    def older(request):
        refusal = {"error": {"message": "Encrypted content is not supported with this model.", "param": "include"}}
        return body(refusal, 400) if "include" in request.json else says("responses", Said("Taken."))(request)

    client, fields = (
        ("chat", {}) if more is None else ("responses", {"include": ["reasoning.encrypted_content", *more]})
    )
    assert through(client, "responses", older, request=asking(client, **fields)).status == status


def test_a_past_refusal_a_formats_description_and_a_documents_context_arrive():
    refused = {"role": "assistant", "content": None, "refusal": "I will not."}
    form = {"name": "n", "description": "A verdict.", "schema": SCHEMA}
    data = sent(
        "chat",
        "responses",
        user("Hi"),
        refused,
        user("Why?"),
        response_format={"type": "json_schema", "json_schema": form},
    )
    assert (data["input"][1]["content"], data["text"]["format"]["schema"]["description"]) == (
        "I will not.",
        "A verdict.",
    )
    data = sent("responses", "messages", text={"format": {"type": "json_schema"} | form})
    assert data["output_config"]["format"]["schema"]["description"] == "A verdict."
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}
    data = sent("messages", "chat", user([{"type": "document", "source": source, "context": "A draft."}]))
    assert data["messages"][0]["content"][0] == text("A draft.")
