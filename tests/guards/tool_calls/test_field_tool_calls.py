"""Tool-call deltas as providers really send them, joined by the SDK's own accumulator."""

import pytest

from streamward.demo.script import DONE, HANG, RESET, body, stream
from support.sdk_calls import TOOLS, accumulate, calls_of, chat, complete, listen, listen_to_failure

A, B = '{"path": "a"}', '{"path": "b"}'
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}


def fragment(name=None, arguments="", **fields):
    function = {"arguments": arguments} | ({} if name is None else {"name": name})
    return chat.chunk({"tool_calls": [fields | ({"type": "function"} if name else {}) | {"function": function}]})


@pytest.fixture
def joined(start_sdk, provider):
    async def join(*fragments, finish="tool_calls"):
        provider.play(stream(chat.opening(), fragments, chat.ending(finish)))
        final = await accumulate(await start_sdk())
        calls = final.choices[0].message.tool_calls
        assert (final.choices[0].finish_reason, len(provider.requests)) == ("tool_calls", 1)
        assert all(call.id and call.type == "function" for call in calls)
        assert len({call.id for call in calls}) == len(calls)
        return final

    return join


async def test_calls_without_index_or_id_that_end_in_stop_are_made_runnable(joined):
    final = await joined(fragment("write", A, id=""), fragment("write", B, id=""), finish="stop")
    assert calls_of(final) == [("write", A), ("write", B)]


@pytest.mark.parametrize(
    "deltas",
    [
        [fragment("write", A, id="x", extra_content=SIGNATURE)],
        [fragment("write", A, id="x"), chat.chunk({"tool_calls": [{"extra_content": SIGNATURE}]})],
    ],
    ids=["with the call", "in a delta of its own"],
)
async def test_a_thought_signature_survives_the_repair(joined, deltas):
    (call,) = (await joined(*deltas, finish="stop")).choices[0].message.tool_calls
    assert (call.function.arguments, call.extra_content) == (A, SIGNATURE)


async def test_a_blank_id_is_filled_in_without_streaming_too(start_sdk, provider):
    call = {"id": "", "type": "function", "function": {"name": "write", "arguments": A}}
    provider.play(body(chat.completion(None, tool_calls=[call])))
    final = await complete(await start_sdk(), tools=TOOLS)
    assert (calls_of(final), final.choices[0].finish_reason) == ([("write", A)], "tool_calls")
    assert final.choices[0].message.tool_calls[0].id


async def test_parallel_calls_at_one_index_are_told_apart(joined):
    final = await joined(fragment("write", A, index=0, id="x"), fragment("write", B, index=0, id="y"))
    assert calls_of(final) == [("write", A), ("write", B)]


@pytest.mark.parametrize("id_of", [lambda n: f"id{n}", lambda n: "x"], ids=["a new id", "the same id"])
async def test_an_id_on_every_fragment_makes_one_call_with_the_first(joined, id_of):
    rest = [fragment("", piece, index=0, id=id_of(n)) for n, piece in enumerate(A)]
    final = await joined(fragment("write", index=0, id="x"), *rest)
    assert (calls_of(final), final.choices[0].message.tool_calls[0].id) == ([("write", A)], "x")


@pytest.mark.parametrize(
    "pieces", [[("write", A[:5]), ("write", A[5:])], [("wr", ""), ("ite", ""), (None, A)]], ids=["repeated", "split"]
)
async def test_a_name_arrives_once_and_whole(joined, pieces):
    first, *rest = pieces
    final = await joined(fragment(*first, index=0, id="x"), *(fragment(*piece, index=0) for piece in rest))
    assert calls_of(final) == [("write", A)]


async def test_a_call_without_parameters_is_whole(joined):
    assert calls_of(await joined(fragment("write", index=0, id="x"))) == [("write", "")]


async def test_a_call_cut_by_max_tokens_is_dropped_and_the_finish_is_length(start_sdk, provider):
    provider.play(
        stream(chat.opening(), chat.call("write", A[:-3]), chat.chunk(finish="tool_calls"), chat.usage(9, 16), DONE)
    )
    heard = await listen(await start_sdk(), tools=TOOLS, max_tokens=16)
    assert (heard.fragments, heard.finishes, len(provider.requests)) == ([], ["length"], 1)


async def test_broken_arguments_labelled_complete_are_tried_once_more_and_never_closed_up(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.call("write", A[:-1]), chat.ending("tool_calls")))
    heard = await listen_to_failure(await start_sdk(), tools=TOOLS)
    assert (heard.fragments, heard.error.code, len(provider.requests)) == ([], "broken_tool_call", 2)


@pytest.mark.parametrize("fault", [RESET, HANG], ids=["cut", "stall"])
async def test_arguments_of_two_attempts_are_never_joined(start_sdk, provider, fault):
    whole = b"".join([chat.opening(), *chat.call("write", B), *chat.ending("tool_calls")])
    provider.play(stream(chat.opening(), chat.call("write", A[:-2]), fault), stream(whole))
    final = await accumulate(await start_sdk(timeouts={"idle": 0.2}))
    assert (calls_of(final), final.choices[0].message.role) == ([("write", B)], "assistant")


async def test_a_chunk_whose_text_is_repaired_keeps_its_calls_and_unknown_fields(start_sdk, provider):
    call = {"index": 0, "id": "x", "type": "function", "function": {"name": "write", "arguments": A}}
    mixed = chat.chunk({"content": "<think>Hmm.</think>Saving.", "tool_calls": [call]}, cost=0.25)
    provider.play(stream(chat.opening(), mixed, chat.ending("tool_calls")))
    heard = await listen(await start_sdk(), tools=TOOLS)
    assert (heard.reasoning, heard.text, [f.function.arguments for f in heard.fragments]) == ("Hmm.", "Saving.", [A])
    assert 0.25 in [getattr(chunk, "cost", None) for chunk in heard.chunks]
