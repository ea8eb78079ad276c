"""A provider's bytes in each dialect, written without the product's writers."""

import json
from json.encoder import encode_basestring as quoted
from typing import NamedTuple

DONE = b"data: [DONE]\n\n"
#: What every reply says that it cost. The prompt's count includes the cached tokens.
PROMPT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 900, 800, 12
_CHAT_USAGE = {
    "prompt_tokens": PROMPT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": PROMPT_TOKENS + OUTPUT_TOKENS,
    "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
}
_RESPONSES_USAGE = {
    "input_tokens": PROMPT_TOKENS,
    "output_tokens": OUTPUT_TOKENS,
    "total_tokens": PROMPT_TOKENS + OUTPUT_TOKENS,
    "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
}
_MESSAGES_INPUT = f'"input_tokens":{PROMPT_TOKENS - CACHED_TOKENS},"cache_read_input_tokens":{CACHED_TOKENS}'
_BLANK_CHUNK = b'data: {"id":"","object":"","created":0,"model":"","choices":[],"prompt_filter_results":[]}\n\n'


class Event(NamedTuple):
    """One event, and how far the reply has got once it is sent."""

    data: bytes
    written: int = 0
    calls: int = 0
    #: Whether an end marker here would be a cut that shows: inside a tool call or a block.
    is_inside: bool = False
    has_output: bool = False


def pieces(text, rng, most):
    """Cut at random, and often just after a character that looks like an end."""
    cuts = set()
    for _ in range(most - 1):
        at = int(rng.random() * len(text))
        cuts.add(text.find(rng.choice(".. >\n。"), at) + 1 if rng.random() < 0.5 else at)
    bounds = sorted(cuts | {0, len(text)})
    return [text[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]  # noqa: RUF007


def most_deltas(habits):
    return 30 if habits.small_deltas else 5


def stretches(text, habits):
    first, gap, rest = text.partition("\n\n")
    return [first + gap, rest] if habits and habits.splits_text and rest and "<" not in text else [text] * bool(text)


def _named(kind, fields=""):
    return f'event: {kind}\ndata: {{"type":"{kind}"{fields and ","}{fields}}}\n\n'.encode()


class Chat:
    content_type = "text/event-stream"
    name, bare_end, finishes = "chat", DONE, {"stop": "stop", "length": "length", "safety": "content_filter"}

    def events(self, answers, number, rng, habits, cites):
        head = f'data: {{"id":"reply_{number}","object":"chat.completion.chunk","created":1,"model":"m","choices":['
        lanes = [list(self._choice(head, index, answer, rng, habits, cites)) for index, answer in enumerate(answers)]
        if habits.finishes_with_output:
            lanes = list(map(_with_finish_on_last_output, lanes))
        events = lanes[0] if len(lanes) == 1 else [lane.pop(0) for lane in _shuffled_turns(lanes, rng)]
        if habits.counts_in_every_event:
            events = [_with_usage(event, count) for count, event in enumerate(events)]
        last = events[-1]._replace(has_output=False)
        if rng.random() < 0.3:
            usage = f'],"usage":{json.dumps(_CHAT_USAGE)}}}\n\n'
            events.append(last._replace(data=(head + usage).encode()))
        return (
            [Event(_BLANK_CHUNK)] * habits.opens_blank
            + events
            + [last._replace(data=DONE)] * (not habits.omits_end_marker)
        )

    def _choice(self, head, index, answer, rng, habits, cites):
        def chunk(delta, finish="null"):
            return f'{head}{{"index":{index},"delta":{{{delta}}},"finish_reason":{finish}}}]}}\n\n'.encode()

        yield Event(chunk('"role":"assistant","content":""'))
        label = '"type":"reasoning.text","index":0' + ',"format":"anthropic-claude-v1"' * habits.names_reasoning_format
        for piece in pieces(answer.reasoning, rng, 2):
            detail = f',"reasoning_details":[{{{label},"text":{quoted(piece)}}}]'
            yield Event(chunk(f'"reasoning_content":{quoted(piece)}{detail * bool(answer.signature)}'), has_output=True)
        if answer.signature:
            yield Event(chunk(f'"reasoning_details":[{{{label},"signature":"{answer.signature}"}}]'))
        written = 0
        for piece in pieces(answer.text, rng, most_deltas(habits)):
            written += len(piece)
            citation = f',"citations":["https://source.example/{written}"]' if cites else ""
            yield Event(chunk(f'"content":{quoted(piece)}{citation}'), written, 0, False, True)
        for at, call in enumerate(answer.calls):
            kind, key = ("custom", "input") if call.is_free_form else ("function", "arguments")
            is_whole = habits.sends_whole_calls
            first, parts = (call.arguments, []) if is_whole else ("", pieces(call.arguments, rng, 3))
            opening = f'"id":"{call.id}","type":"{kind}","{kind}":{{"name":"{call.name}","{key}":{quoted(first)}}}'
            if habits.signs_calls and not at:
                opening += f',"extra_content":{{"google":{{"thought_signature":"signs {call.id}"}}}}'
            yield Event(chunk(f'"tool_calls":[{{"index":{at},{opening}}}]'), written, at + is_whole, not is_whole, True)
            for count, piece in enumerate(parts, 1):
                data = chunk(f'"tool_calls":[{{"index":{at},"{kind}":{{"{key}":{quoted(piece)}}}}}]')
                yield Event(data, written, at + (count == len(parts)), count < len(parts), True)
        yield Event(chunk("", f'"{self._finish(answer)}"'), written, len(answer.calls))

    def _finish(self, answer):
        return "tool_calls" if answer.calls and answer.finish == "stop" else self.finishes[answer.finish]

    def body(self, answers, number, rng):
        choices = []
        for index, answer in enumerate(answers):
            message = {"role": "assistant", "content": answer.text or None}
            if answer.reasoning:
                message["reasoning_content"] = answer.reasoning
            if answer.signature:
                detail = {"type": "reasoning.text", "text": answer.reasoning, "signature": answer.signature}
                message["reasoning_details"] = [detail]
            if answer.calls:
                message["tool_calls"] = [
                    {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
                    if call.is_free_form
                    else {
                        "id": call.id,
                        "type": "function",
                        "function": {"name": call.name, "arguments": call.arguments},
                    }
                    for call in answer.calls
                ]
            choices.append({"index": index, "message": message, "finish_reason": self._finish(answer)})
        rng.shuffle(choices)
        envelope = {"id": f"reply_{number}", "object": "chat.completion", "created": 1, "model": "m"}
        return json.dumps(envelope | {"choices": choices, "usage": _CHAT_USAGE}).encode()

    def error_body(self, code, words):
        return f'{{"error":{{"message":"{words}","type":"{code}","param":null,"code":"{code}"}}}}'.encode()

    def error_event(self, code, words, number, rng):
        return b"data: " + self.error_body(code, words) + b"\n\n"


def _with_finish_on_last_output(lane):
    *earlier, last, finish = lane
    if not last.has_output:
        return lane
    said, ending = last.data.rpartition(b'"finish_reason":')[0], finish.data.rpartition(b'"finish_reason":')[2]
    return [*earlier, finish._replace(data=said + b'"finish_reason":' + ending, has_output=True)]


def _with_usage(event, count):
    counts = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": count, "total_tokens": PROMPT_TOKENS + count}
    usage = f',"usage":{json.dumps(counts)}}}\n\n'
    return event._replace(data=event.data.removesuffix(b"}\n\n") + usage.encode())


def _shuffled_turns(lanes, rng):
    turns = [lane for lane in lanes for _ in lane]
    rng.shuffle(turns)
    return turns


class Messages:
    content_type = Chat.content_type
    name, bare_end = "messages", _named("message_stop")
    finishes = {"stop": "end_turn", "length": "max_tokens", "safety": "refusal"}  # noqa: RUF012

    def events(self, answers, number, rng, habits, cites):
        (answer,) = answers
        events = [Event(_named("message_start", f'"message":{self._message(number, "", "null", 1)}'))]
        written = calls = 0
        for index, (opening, kind, key, content) in enumerate(self._blocks(answer, habits)):
            at = f'"index":{index}'
            events.append(Event(_named("content_block_start", f'{at},"content_block":{opening}'), written, calls, True))
            events += [Event(_named("ping"), written, calls, True)] * habits.sends_pings
            for piece in pieces(content, rng, most_deltas(habits) if key == "text" else 2):
                written += len(piece) * (key == "text")
                delta = f'{at},"delta":{{"type":"{kind}","{key}":{quoted(piece)}}}'
                events.append(Event(_named("content_block_delta", delta), written, calls, True, True))
            if key == "thinking" and answer.signature:
                delta = f'{at},"delta":{{"type":"signature_delta","signature":"{answer.signature}"}}'
                events.append(Event(_named("content_block_delta", delta), written, calls, True))
            calls += key == "partial_json"
            events.append(Event(_named("content_block_stop", at), written, calls))
        finish = f'"delta":{{"stop_reason":{self._finish(answer)},"stop_sequence":null}},"usage":{{"output_tokens":12}}'
        return [*events, Event(_named("message_delta", finish), written, calls), Event(self.bare_end, written, calls)]

    def _blocks(self, answer, habits):
        if answer.reasoning:
            yield '{"type":"thinking","thinking":"","signature":""}', "thinking_delta", "thinking", answer.reasoning
        for text in stretches(answer.text, habits):
            yield '{"type":"text","text":""}', "text_delta", "text", text
        for call in answer.calls:
            yield self._use(call, "{}"), "input_json_delta", "partial_json", call.arguments

    def _use(self, call, arguments):
        return f'{{"type":"tool_use","id":"{call.id}","name":"{call.name}","input":{arguments}}}'

    def _finish(self, answer):
        return '"tool_use"' if answer.calls and answer.finish == "stop" else f'"{self.finishes[answer.finish]}"'

    def _message(self, number, content, finish, tokens):
        return (
            f'{{"id":"reply_{number}","type":"message","role":"assistant","model":"m","content":[{content}],'
            f'"stop_reason":{finish},"stop_sequence":null,"usage":{{{_MESSAGES_INPUT},"output_tokens":{tokens}}}}}'
        )

    def body(self, answers, number, rng):
        (answer,) = answers
        thinking = f'{{"type":"thinking","thinking":{quoted(answer.reasoning)},"signature":"{answer.signature}"}}'
        blocks = [thinking] * bool(answer.reasoning)
        blocks += [f'{{"type":"text","text":{quoted(answer.text)}}}'] * bool(answer.text)
        # A body cannot hold half an object, so a call that was cut short is left out.
        blocks += [self._use(call, call.arguments) for call in answer.calls if call.arguments.endswith("}")]
        return self._message(number, ",".join(blocks), self._finish(answer), 12).encode()

    def error_body(self, code, words):
        return f'{{"type":"error","error":{{"type":"{code}","message":"{words}"}}}}'.encode()

    def error_event(self, code, words, number, rng):
        return b"event: error\ndata: " + self.error_body(code, words) + b"\n\n"


class Responses:
    name, bare_end = "responses", DONE
    content_type, error_body = Chat.content_type, Chat.error_body

    def events(self, answers, number, rng, habits, cites):
        (answer,) = answers
        events, written, calls = [], 0, 0

        def send(kind, fields, is_inside=True, has_output=False):
            data = _named(f"response.{kind}", f'"sequence_number":{len(events)},{fields}')
            events.append(Event(data, written, calls, is_inside, has_output))

        send("created", f'"response":{self._response(number, "in_progress")}', False)
        items = list(self._items(answer, number, habits))
        for index, (kind, id, content, empty, full) in enumerate(items):
            send("output_item.added", f'"output_index":{index},"item":{empty}')
            at = f'"item_id":"{id}","output_index":{index}'
            part, part_type, slot, key = _PARTS[kind]
            if part:
                at += f',"{slot}":0'
                send(f"{part}.added", f'{at},"part":{_part(part_type, "")}')
            for piece in pieces(content, rng, most_deltas(habits) if kind == "output_text" else 2):
                written += len(piece) * (kind == "output_text")
                send(f"{kind}.delta", f'{at},"delta":{quoted(piece)}', has_output=True)
            send(f"{kind}.done", f'{at},"{key}":{quoted(content)}')
            if part:
                send(f"{part}.done", f'{at},"part":{_part(part_type, content)}')
            calls += not part
            send("output_item.done", f'"output_index":{index},"item":{full}', False)
        final = self._final(answer, number, items)
        send("completed" if answer.finish == "stop" else "incomplete", f'"response":{final}', False)
        return events

    def _items(self, answer, number, habits=None):
        """The kind of its deltas, its id, its content, and the item as it is added and as it is done."""
        last = "completed" if answer.finish == "stop" else "incomplete"
        if answer.reasoning:
            head = f'{{"id":"rs_{number}","type":"reasoning","summary":['
            signature = f',"encrypted_content":"{answer.signature}"' if answer.signature else ""
            full = f"{head}{_part('summary_text', answer.reasoning)}]{signature}}}"
            yield "reasoning_summary_text", f"rs_{number}", answer.reasoning, head + "]}", full
        for at, text in enumerate(texts := stretches(answer.text, habits)):
            id = f"msg_{number}" + "_more" * at
            head = f'{{"id":"{id}","type":"message","role":"assistant","status":'
            status = "completed" if answer.calls or texts[at + 1 :] else last
            full = f'{head}"{status}","content":[{_part("output_text", text)}]}}'
            yield "output_text", id, text, head + '"in_progress","content":[]}', full
        for call in answer.calls:
            kind, key = ("custom_tool_call", "input") if call.is_free_form else ("function_call", "arguments")
            head = f'{{"id":"fc_{call.id}","type":"{kind}","call_id":"{call.id}","name":"{call.name}","status":'
            status = last if call is answer.calls[-1] else "completed"
            full = f'{head}"{status}","{key}":{quoted(call.arguments)}}}'
            yield f"{kind}_{key}", f"fc_{call.id}", call.arguments, f'{head}"in_progress","{key}":""}}', full

    def _response(self, number, status, output="", more=""):
        head = f'"id":"reply_{number}","object":"response","created_at":1,"model":"m"'
        return f'{{{head},"status":"{status}","output":[{output}]{more}}}'

    def _final(self, answer, number, items):
        output = ",".join(item[-1] for item in items)
        usage = f',"usage":{json.dumps(_RESPONSES_USAGE)}'
        if answer.finish == "stop":
            return self._response(number, "completed", output, usage)
        reason = "max_output_tokens" if answer.finish == "length" else "content_filter"
        return self._response(number, "incomplete", output, f',"incomplete_details":{{"reason":"{reason}"}}{usage}')

    def body(self, answers, number, rng):
        return self._final(answers[0], number, self._items(answers[0], number)).encode()

    def error_event(self, code, words, number, rng):
        fields = f'"code":"{code}","message":"{words}"'
        if rng.random() < 0.5:
            return _named("error", f'"sequence_number":99,{fields},"param":null')
        failed = self._response(number, "failed", more=f',"error":{{{fields}}}')
        return _named("response.failed", f'"sequence_number":99,"response":{failed}')


_PARTS = {
    "output_text": ("content_part", "output_text", "content_index", "text"),
    "reasoning_summary_text": ("reasoning_summary_part", "summary_text", "summary_index", "text"),
    "function_call_arguments": (None, None, None, "arguments"),
    "custom_tool_call_input": (None, None, None, "input"),
}


def _part(kind, text):
    annotations = ',"annotations":[]' if kind == "output_text" else ""
    return f'{{"type":"{kind}","text":{quoted(text)}{annotations}}}'


CHAT, MESSAGES, RESPONSES = Chat(), Messages(), Responses()
