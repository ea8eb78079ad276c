"""A Messages client and a Responses client each run a tool loop with a real model behind llama.cpp's Chat endpoint.

It exits with 1 if either does not call the tool, or does not answer from its result.
"""

import argparse
import asyncio
import json
import sys
from typing import Any

from anthropic import AsyncAnthropic
from openai import AsyncOpenAI

from rig import llama_server, proxies

SCHEMA: Any = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
# The model's chat template leaves tools out, so the prompt lists them, in the format that it was trained on.
SYSTEM = f"""/no_think Tools: <tools>{json.dumps({"name": "get_weather", "parameters": SCHEMA})}</tools>
Call one like this: <tool_call>{{"name": "...", "arguments": {{...}}}}</tool_call>
Once it has returned, tell the user its result in one sentence."""
QUESTION, RESULT = "What is the weather in Oslo?", "get_weather returned: snow in Oslo, minus 17 degrees."
#: The arguments of each call, and the last answer.
Loop = tuple[list[Any], str]


async def with_messages(url: str) -> Loop:
    client, calls = AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key=proxies.KEY, max_retries=0), []
    history: Any = [{"role": "user", "content": QUESTION}]
    asked: Any = {"system": SYSTEM, "tools": [{"name": "get_weather", "input_schema": SCHEMA}], "max_tokens": 80}
    for _ in range(3):
        async with client.messages.stream(
            model="m", messages=history, extra_body={"temperature": 0}, **asked
        ) as events:
            reply = await events.get_final_message()
        if not (uses := [block for block in reply.content if block.type == "tool_use"]):
            break
        calls += [use.input for use in uses]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": RESULT} for use in uses]
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return calls, "".join(block.text for block in reply.content if block.type == "text")


async def with_responses(url: str) -> Loop:
    client, calls = AsyncOpenAI(base_url=url, api_key=proxies.KEY, max_retries=0), []
    history: Any = [{"role": "user", "content": QUESTION}]
    asked: Any = {"instructions": SYSTEM, "tools": [{"type": "function", "name": "get_weather", "parameters": SCHEMA}]}
    for _ in range(3):
        async with client.responses.stream(
            model="m", input=history, store=False, temperature=0, max_output_tokens=80, **asked
        ) as events:
            reply = await events.get_final_response()
        if not (uses := [item for item in reply.output if item.type == "function_call"]):
            break
        calls += [json.loads(use.arguments) for use in uses]
        history += [
            *reply.output,
            *({"type": "function_call_output", "call_id": use.call_id, "output": RESULT} for use in uses),
        ]
    return calls, reply.output_text


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    llama_server.add_options(parser, "SmolLM3-3B")
    failed = False
    async with (
        llama_server.without_parser(parser.parse_args()) as server,
        proxies.streamward(server, {"upstreams": {"main": {"url": f"{server}/v1", "api": "chat"}}}) as proxy,
    ):
        for loop in (with_messages, with_responses):
            calls, answer = await loop(proxy.url)
            is_right = calls == [{"city": "Oslo"}] and "17" in answer
            failed |= not is_right
            print("ok  " if is_right else "FAIL", loop.__name__, calls, repr(answer), flush=True)
        print(proxy.process.log.read_text())
    sys.exit(failed)


asyncio.run(main())
