"""A small agent over LangChain's async stream. It takes a job as JSON, and prints what it saw: see roster.py."""

import asyncio
import json
import sys

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

job = json.loads(sys.argv[1])
seen = {"text": "", "final_text": "", "reasoning": "", "commands": [], "error": None}


async def step(model, history):
    reply = None
    async for chunk in model.astream(history):
        seen["text"] += chunk.text
        reply = chunk if reply is None else reply + chunk
    # LangChain joins whatever is sent twice, so a second finish reason would read "stopstop".
    ending = reply.response_metadata.get("finish_reason") or reply.response_metadata.get("status")
    if ending not in ("stop", "tool_calls", "completed"):
        raise ValueError(f"finish reason {ending}")
    seen["final_text"] += reply.text
    seen["reasoning"] += "".join(block.get("reasoning", "") for block in reply.content_blocks)
    seen["commands"] += [call["args"]["cmd"] for call in reply.tool_calls]
    history += [reply, *(ToolMessage(job["tool_output"], tool_call_id=call["id"]) for call in reply.tool_calls)]
    return reply.tool_calls


async def main():
    dialect = {"use_responses_api": True, **job["storage"]} if job["driver"] == "responses" else {}
    model = ChatOpenAI(model=job["model"], max_retries=0, stream_chunk_timeout=job["idle"], **dialect)
    model, history = model.bind_tools([job["tool"]]), []
    try:
        for prompt in job["prompts"]:
            history.append(HumanMessage(prompt))
            while await step(model, history):
                pass
    except Exception as error:
        seen["error"] = f"{type(error).__name__}: {error}"
    print(json.dumps(seen))


asyncio.run(main())
