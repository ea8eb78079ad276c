"""A user of each dialect, who sees only what the official SDK's own stream helper shows."""

import json
from dataclasses import dataclass, field

import anthropic
import openai

from support.tellers import TELLERS

QUESTION = {"role": "user", "content": "Hello"}


@dataclass
class Seen:
    #: Joined from the deltas, as they came.
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    #: "stop" or "length"; None if the SDK raised.
    finish: str | None = None
    error: Exception | None = None
    usage: tuple | None = None
    id: str | None = None
    events: list = field(default_factory=list)
    #: The reply as the user would send it back.
    history: list = field(default_factory=list)

    @property
    def status(self):
        return getattr(self.error, "status_code", 200)


def _plain(sdk):
    return sdk.DefaultAsyncHttpxClient(trust_env=False, verify=False)  # loading CA roots is slow


class User:
    def __init__(self, server, **options):
        self.teller = TELLERS[self.dialect]
        self.client = self.connect(server, api_key="client-key", max_retries=0, timeout=20, **options)

    def connect(self, server, **options):
        return openai.AsyncOpenAI(base_url=server.base_url, http_client=_plain(openai), **options)

    async def ask(self, messages=(QUESTION,), stream=True, **fields):
        seen = Seen()
        try:
            final = await (
                self.streamed(seen, list(messages), fields) if stream else self.whole(list(messages), fields)
            )
        except (openai.APIError, anthropic.APIError) as error:
            seen.error = error
            return seen
        from_deltas = (seen.text, seen.reasoning)
        self.read(seen, final)
        if stream:
            assert (seen.text, seen.reasoning) == from_deltas, "the final object differs from the deltas"
        return seen


class ChatUser(User):
    dialect, limit_key = "chat", "max_tokens"

    async def streamed(self, seen, messages, fields):
        options = {"include_usage": True}
        async with self.client.chat.completions.stream(
            model="m", messages=messages, stream_options=options, **fields
        ) as stream:
            async for event in stream:
                if event.type == "chunk":
                    seen.events.append(event.chunk)
                    for choice in event.chunk.choices:
                        seen.text += choice.delta.content or ""
                        seen.reasoning += getattr(choice.delta, "reasoning_content", None) or ""
                        seen.calls += choice.delta.tool_calls or []
            assert len({chunk.id for chunk in seen.events if chunk.id}) == 1
            assert sum(bool(choice.finish_reason) for chunk in seen.events for choice in chunk.choices) == 1
            return stream.current_completion_snapshot

    async def whole(self, messages, fields):
        return await self.client.chat.completions.create(model="m", messages=messages, **fields)

    def read(self, seen, final):
        (choice,) = final.choices
        message = choice.message
        assert message.role == "assistant"
        seen.id, seen.text = final.id, message.content or ""
        seen.reasoning = getattr(message, "reasoning_content", None) or ""
        seen.calls = [
            (call.function.name, json.loads(call.function.arguments or "{}")) for call in message.tool_calls or []
        ]
        assert choice.finish_reason in ("length", "tool_calls" if seen.calls else "stop")
        seen.finish = "length" if choice.finish_reason == "length" else "stop"
        seen.usage = final.usage and (final.usage.prompt_tokens, final.usage.completion_tokens)
        seen.history = [message.model_dump(exclude_none=True)]


class ResponsesUser(User):
    dialect, limit_key = "responses", "max_output_tokens"

    async def streamed(self, seen, messages, fields):
        async with self.client.responses.stream(model="m", input=messages, **{"store": False} | fields) as stream:
            async for event in stream:
                seen.events.append(event)
                if event.type == "response.output_text.delta":
                    seen.text += event.delta
                elif event.type in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
                    seen.reasoning += event.delta
                elif event.type == "response.output_item.added" and event.item.type == "function_call":
                    seen.calls.append(event.item)
        final = seen.events[-1].response
        numbers = [event.sequence_number for event in seen.events if event.type != "response.in_progress"]
        assert numbers == sorted(set(numbers))
        added, done = (
            [
                (event.output_index, event.item.id)
                for event in seen.events
                if event.type == f"response.output_item.{step}"
            ]
            for step in ("added", "done")
        )
        assert added == sorted(done) == list(enumerate(item.id for item in final.output))
        assert len({item.id for item in final.output}) == len(final.output)
        assert "".join(event.text for event in seen.events if event.type == "response.output_text.done") == seen.text
        return final

    async def whole(self, messages, fields):
        return await self.client.responses.create(model="m", input=messages, **{"store": False} | fields)

    def read(self, seen, final):
        thoughts = [item for item in final.output if item.type == "reasoning"]
        seen.id, seen.text = final.id, final.output_text
        seen.reasoning = "".join(part.text for item in thoughts for part in [*item.summary, *(item.content or [])])
        seen.calls = [(i.name, json.loads(i.arguments or "{}")) for i in final.output if i.type == "function_call"]
        seen.finish = {"completed": "stop", "incomplete": "length"}[final.status]
        seen.usage = final.usage and (final.usage.input_tokens, final.usage.output_tokens)
        seen.history = [item.model_dump(exclude_none=True, warnings=False) for item in final.output]


class MessagesUser(User):
    dialect, limit_key = "messages", "max_tokens"

    def connect(self, server, **options):
        return anthropic.AsyncAnthropic(base_url=server.url, http_client=_plain(anthropic), **options)

    async def streamed(self, seen, messages, fields):
        async with self.client.messages.stream(
            model="m", messages=messages, **{"max_tokens": 100_000} | fields
        ) as stream:
            async for event in stream:
                seen.events.append(event)
                if event.type == "text":
                    seen.text += event.text
                elif event.type == "thinking":
                    seen.reasoning += event.thinking
                elif event.type == "content_block_start" and event.content_block.type == "tool_use":
                    seen.calls.append(event.content_block)
            final = await stream.get_final_message()
        kinds = [event.type for event in seen.events]
        assert (kinds[0], kinds[-1], kinds.count("message_start")) == ("message_start", "message_stop", 1)
        bounds = [
            (event.type, event.index)
            for event in seen.events
            if event.type in ("content_block_start", "content_block_stop")
        ]
        assert bounds == [
            (f"content_block_{step}", index) for index in range(len(bounds) // 2) for step in ("start", "stop")
        ]
        return final

    async def whole(self, messages, fields):
        return await self.client.messages.create(model="m", messages=messages, **{"max_tokens": 100_000} | fields)

    def read(self, seen, final):
        seen.id, seen.text = final.id, "".join(block.text for block in final.content if block.type == "text")
        seen.reasoning = "".join(block.thinking for block in final.content if block.type == "thinking")
        seen.calls = [(block.name, block.input) for block in final.content if block.type == "tool_use"]
        assert all(block.text for block in final.content if block.type == "text"), "the API refuses an empty block"
        assert final.stop_reason != "end_turn" or not seen.calls
        seen.finish = "length" if final.stop_reason == "max_tokens" else "stop"
        seen.usage = (final.usage.input_tokens, final.usage.output_tokens)
        seen.history = [
            {"role": "assistant", "content": [block.model_dump(exclude_none=True) for block in final.content]}
        ]


USERS = {user.dialect: user for user in (ChatUser, ResponsesUser, MessagesUser)}
