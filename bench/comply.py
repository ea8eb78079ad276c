"""Runs llm-comply against a conforming provider on loopback, straight and through the proxy, and compares.

It installs llm-comply in $STREAMWARD_PEERS if it is not there, which needs uv.
"""

import asyncio
import json
import subprocess
import tempfile
from typing import Any

from rig import command
from rig.proxies import KEY, PEERS, streamward
from streamward.demo.provider import Provider, Received
from streamward.demo.script import Reply, body, stream
from streamward.wire import sse
from streamward.wire.dialects import dialect_at
from streamward.wire.jsonio import Json
from support.tellers import TELLERS, Said

TOOL = PEERS / "llm-comply/bin/llm-comply"
#: Each API, with a model for which no check is skipped.
FORMATS = {"openai-chat": "gpt-5", "open-responses": "gpt-5", "anthropic": "claude-sonnet-4-5"}
# Fields that the specifications require and the demo's provider leaves out, by the type of the object that has them.
REQUIRED: dict[str, Json] = {
    "response": dict.fromkeys(("completed_at", "previous_response_id", "instructions"))
    | dict.fromkeys(("max_output_tokens", "max_tool_calls", "safety_identifier", "prompt_cache_key"))
    | dict.fromkeys(("presence_penalty", "frequency_penalty", "top_logprobs", "temperature", "top_p"), 0)
    | dict.fromkeys(("parallel_tool_calls", "store", "background"), False)
    | {"tools": [], "tool_choice": "auto", "truncation": "disabled", "service_tier": "default", "metadata": {}}
    | {"text": {"format": {"type": "text"}}, "reasoning": {"effort": "low", "summary": "auto"}},
    "text": {"citations": None},
    "tool_use": {"caller": {"type": "direct"}},
}
USAGE_OF_A_MESSAGE = dict.fromkeys(
    ("cache_creation", "cache_creation_input_tokens", "cache_read_input_tokens", "inference_geo")
) | dict.fromkeys(("output_tokens_details", "server_tool_use", "service_tier"))


def conforming(value: Any) -> Any:
    if isinstance(value, list):
        return [conforming(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: conforming(item) for key, item in value.items()}
    if "stop_reason" in value and "usage" in value:
        return {"stop_details": None, "container": None} | value | {"usage": USAGE_OF_A_MESSAGE | value["usage"]}
    if "finish_reason" in value and "message" in value:
        return {"logprobs": None} | value | {"message": {"refusal": None} | value["message"]}
    return REQUIRED.get(value.get("object") or value.get("type") or "", {}) | value


def answer(received: Received) -> Reply:
    asked, dialect = received.json, dialect_at(received.path)
    if dialect is None or not received.path.endswith(dialect.path):
        return body({"error": {"message": "There is no such path."}}, 404)
    if not (asked.get("model") and (asked.get("messages") or asked.get("input"))):
        return body({"type": "error", "error": {"type": "invalid_request_error", "message": "It is not valid."}}, 400)
    thinks = any(key in asked for key in ("reasoning", "reasoning_effort", "thinking"))
    said = Said("Hello there, friend.", "A greeting is due." if thinks else "")
    if tools := asked.get("tools"):
        said = Said(calls=((tools[0].get("function", tools[0])["name"], '{"location": "San Francisco"}'),))
    teller = TELLERS[dialect.name]
    if not asked.get("stream"):
        return body(conforming(teller.whole(said)))
    events = [(event, sse.data_of(event)) for event in teller.events(said)]
    return stream([sse.encode(conforming(data), sse.fields(event).name) if data else event for event, data in events])


async def results(url: str, api: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        options = ("--base-url", url, "--api-key", KEY, "--model", FORMATS[api], "--format", api, "--json")
        tool = await asyncio.create_subprocess_exec(
            TOOL, *options, env={"HOME": home}, cwd=home, stdout=subprocess.PIPE
        )
        printed, _ = await tool.communicate()
    return {test["id"]: (test["status"], test.get("errors")) for test in json.loads(printed)["results"]}


async def main() -> int:
    rows, differing = [], []
    async with Provider(answer) as provider, streamward(provider.url) as proxy:
        for api in FORMATS:
            straight, through = await results(provider.url, api), await results(proxy.url, api)
            differing += [(name, got, through.get(name)) for name, got in straight.items() if through.get(name) != got]
            passed = [str(sum(status == "passed" for status, _ in run.values())) for run in (straight, through)]
            rows.append([api, str(len(straight)), *passed])
            for name, (status, errors) in straight.items():
                if status != "passed":
                    command.progress(f"{name} {status} with no proxy: {errors}")
    command.print_table(["API", "Checks", "Pass straight", "Pass through the proxy"], rows)
    for name, straight_result, proxied_result in differing:
        print(f"{name}: {straight_result} straight, {proxied_result} through the proxy")
    return 1 if differing else 0


if __name__ == "__main__":
    command.parser(__doc__).parse_args()
    if not TOOL.exists():
        subprocess.run(["uv", "venv", "--quiet", "--allow-existing", TOOL.parents[1]], check=True)
        packages = ["llm-comply==0.5.0", "jsonschema"]
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", TOOL.parents[1], *packages], check=True)
    command.run(main())
