"""Requests read into a conversation and written back."""

import copy
import json
import random

import pytest
from msgspec import structs

from streamward.wire.chat.codec import ChatCodec
from streamward.wire.conversation import Conversation, Message, OutputFormat, Piece, Settings, ToolChoice, Unknown
from streamward.wire.messages.codec import MessagesCodec
from streamward.wire.responses.codec import ResponsesCodec
from support.conversations import damage, kinds_for, valid
from support.simulation import SHARED
from support.vendors import VENDORS

CODECS = {codec.dialect: codec for codec in (ChatCodec(), MessagesCodec(), ResponsesCodec())}
each_codec = pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
PIXEL = "data:image/png;base64,AAAA"
MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
#: What the generated conversations lack, for each dialect: further messages, and further tools.
RARE = {
    "chat": (
        [
            {
                "role": "user",
                "name": "ann",
                "content": [
                    {"type": "image_url", "image_url": {"url": PIXEL, "detail": "low"}} | MARK,
                    {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "mp3"}},
                    {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}},
                ],
            },
            {
                "role": "assistant",
                "content": None,
                "reasoning": None,
                "reasoning_details": [{"type": "reasoning.encrypted", "data": "gAAA"}],
                "tool_calls": [{"id": "p", "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}],
            },
        ],
        [{"type": "custom", "custom": {"name": "patch", "format": {"type": "text"}}}],
    ),
    "messages": (
        [
            {
                "role": "assistant",
                "content": [{"type": "redacted_thinking", "data": "gA"}, {"type": "server_tool_use"}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "t",
                        "is_error": True,
                        "content": [{"type": "image", "source": {"type": "base64", "media_type": "a/b", "data": "AA"}}],
                    }
                    | MARK,
                    {"type": "document", "title": "A", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
                ],
            },
        ],
        [{"type": "bash_20250124", "name": "bash"} | MARK, {"name": "a", "input_schema": {}, "defer_loading": True}],
    ),
    "responses": (
        [
            {"type": "reasoning", "id": "rs_9", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "custom_tool_call", "call_id": "p", "name": "patch", "input": "*** Begin", "namespace": "fs"},
            {
                "type": "custom_tool_call_output",
                "call_id": "p",
                "output": [{"type": "input_image", "image_url": PIXEL}],
            },
            {"type": "item_reference", "id": "msg_9"},
            {"role": "user", "content": [{"type": "input_file", "file_id": "file-1"}]},
        ],
        [{"type": "web_search"}, {"type": "namespace", "name": "fs", "tools": [{"type": "custom", "name": "patch"}]}],
    ),
}


def recorded():
    if not (file := SHARED / "recordings" / "exchanges.jsonl").exists():
        pytest.skip("The recordings are not here.")
    for row in map(json.loads, file.read_text().splitlines()):
        name = row["path"].partition("?")[0].rpartition("/")[2].replace("completions", "chat")
        yield CODECS[name], json.loads(row["request"]), row["file"]


def generated(seed):
    rng = random.Random(seed)
    vendor = VENDORS[rng.choice(["openai", "gemini", "deepseek", "anthropic", "anthropic", "responses", "responses"])]
    conversation = valid(rng, rng.randint(1, 2))
    for kind in rng.sample(kinds_for(vendor), 2):
        damage(conversation, kind, vendor, rng)
    request, (messages, tools) = conversation.request(vendor), copy.deepcopy(RARE[vendor.dialect])
    request["input" if vendor.dialect == "responses" else "messages"] += messages
    request["tools"] += tools
    return rng, CODECS[vendor.dialect], request


def objects(node):
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from objects(child)


def from_fields(codec, request):
    """Writes the request with no help from the JSON that its pieces came from."""
    conversation = codec.read(request).map_pieces(lambda piece: piece.but())
    rest = {key: value for key, value in request.items() if not (value and key in ("messages", "input", "tools"))}
    return codec.write(conversation.but(body=rest))


def assert_same(written, request, where):
    """A piece that is written anew may gain a `type` or a null `content` that it had left out."""
    if isinstance(request, dict) and isinstance(written, dict):
        gained = {key: written[key] for key in written.keys() - request.keys()}
        assert gained in ({}, {"type": "function"}, {"content": None}) and request.keys() <= written.keys(), where
        for key, value in request.items():
            assert_same(written[key], value, (*where, key))
    elif isinstance(request, list) and isinstance(written, list) and len(written) == len(request):
        for at, value in enumerate(request):
            assert_same(written[at], value, (*where, at))
    elif where[-1] != "input" or written != [{"role": "user", "content": request}]:
        assert written == request, where


def typed(value):
    if isinstance(value, Piece):
        untyped = ("source", "extra", "is_block", "unread")
        return type(value), {name: typed(field) for name, field in structs.asdict(value).items() if name not in untyped}
    return [typed(item) for item in value] if isinstance(value, tuple) else value


def test_every_recorded_request_is_written_back_as_it_came():
    for codec, request, file in recorded():
        assert codec.write(codec.read(request)) is request, file
        assert_same(from_fields(codec, request), request, (file,))


def test_every_recorded_request_means_the_same_when_only_its_typed_fields_are_written():
    for codec, request, file in recorded():
        read = codec.read(request)
        again = codec.read(codec.write(read.portable()))
        for name in ("messages", "system", "tools", "tool_choice", "settings"):
            assert typed(getattr(again, name)) == typed(getattr(read, name)), (file, name)


def test_unknown_fields_at_any_depth_are_written_back():
    for seed in range(150):
        rng, codec, request = generated(seed)
        for node in rng.sample(list(objects(request)), 12):
            node[rng.choice(["x_new", "meta"])] = rng.choice([None, 0, "", "x", [], {"text": "y"}])
        untouched = copy.deepcopy(request)
        assert codec.write(codec.read(request)) is request, seed
        assert_same(from_fields(codec, request), request, (seed,))
        assert request == untouched, seed


def test_junk_in_any_field_is_read_and_written_back():
    for seed in range(300):
        rng, codec, request = generated(seed)
        for node in filter(None, rng.sample(list(objects(request)), 8)):
            node[rng.choice(list(node))] = rng.choice([None, 7, "", "x", True, [], {}, [None], [[]], {"type": []}])
        assert codec.write(codec.read(request)) is request, seed
        from_fields(codec, request)


def test_only_what_has_no_type_is_read_as_unknown():
    kinds = {piece.kind for seed in range(20) for piece in generated(seed)[1].read(generated(seed)[2]).all(Unknown)}
    assert kinds == {"server_tool_use", "item_reference"}


@each_codec
@pytest.mark.parametrize(
    "choice", [ToolChoice("none"), ToolChoice("required", parallel=False), ToolChoice("required", ("ls",))], ids=str
)
def test_a_conversation_that_the_proxy_makes_is_read_back_the_same(codec, choice):
    settings = Settings(model="m", streamed=True, max_tokens=64, temperature=0, effort="low", store=False)
    output = OutputFormat("schema", {"type": "object"}, is_strict=True)
    made = Conversation(messages=(Message.saying("user", "Hi"),), tool_choice=choice, output=output, settings=settings)
    read = codec.read(codec.write(made))
    assert (typed(read.messages), read.tool_choice, read.settings) == (typed(made.messages), choice, settings)
    assert (read.output.schema, read.output.is_strict) == (output.schema, True)


def test_a_setting_is_changed_under_the_name_that_the_client_gave_it():
    request = {"messages": [], "max_completion_tokens": 99, "stream": True, "stream_options": {}}
    conversation = CODECS["chat"].read(request).with_settings(max_tokens=8, streamed=False, store=False)
    assert CODECS["chat"].write(conversation) == {"messages": [], "max_completion_tokens": 8}
