"""A small agent over Ollama's or Google's SDK. It takes a job as JSON, and prints what it saw: see roster.py."""

import json
import sys

job = json.loads(sys.argv[1])
seen = {"text": "", "final_text": "", "reasoning": "", "commands": [], "error": None}


def run(arguments):
    seen["commands"].append(arguments["cmd"])
    return job["tool_output"]


def with_ollama():
    from ollama import Client

    client, history = Client(timeout=job["idle"]), []
    for prompt in job["prompts"]:
        history.append({"role": "user", "content": prompt})
        while history[-1]["role"] != "assistant":
            reply = {"role": "assistant", "content": "", "thinking": "", "tool_calls": []}
            for line in client.chat(job["model"], history, tools=[{"function": job["tool"]}], stream=True):
                seen["text"] += line.message.content
                seen["reasoning"] += line.message.thinking or ""
                reply["content"] += line.message.content
                reply["thinking"] += line.message.thinking or ""
                reply["tool_calls"] += line.message.tool_calls or []
            seen["final_text"] += reply["content"]
            calls = [call.function for call in reply["tool_calls"]]
            history += [
                reply,
                *({"role": "tool", "tool_name": one.name, "content": run(one.arguments)} for one in calls),
            ]


def with_gemini():
    """The SDK's own chat keeps the history, and leaves out of it any reply that it finds invalid."""
    from google.genai import Client, types

    declared = dict(job["tool"])
    declared["parameters_json_schema"] = declared.pop("parameters")
    config = {"tools": [{"function_declarations": [declared]}], "thinking_config": {"include_thoughts": True}}
    client = Client(http_options={"timeout": job["idle"] * 1000})
    chat = client.chats.create(model=job["model"], config=config)
    for message in job["prompts"]:
        while message:
            results, start = [], len(seen["text"])
            for chunk in chat.send_message_stream(message):
                for part in chunk.parts:
                    seen["reasoning" if part.thought else "text"] += part.text or ""
                    if call := part.function_call:
                        response = {"output": run(call.args)}
                        results.append(types.Part.from_function_response(name=call.name, response=response))
            seen["final_text"] += seen["text"][start:]
            message = results


try:
    {"ollama": with_ollama, "gemini": with_gemini}[job["driver"]]()
except Exception as error:
    seen["error"] = f"{type(error).__name__}: {error}"
print(json.dumps(seen))
