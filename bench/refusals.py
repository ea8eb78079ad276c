"""Refused requests: strict scripted vendors beside LiteLLM, a real llama.cpp with strict templates, and the cost.

python bench/refusals.py --parts blind,random,cost
python bench/refusals.py --server PATH/TO/llama-server --model SmolLM2-135M-Instruct.gguf
"""

import argparse
import asyncio
import json
import random
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import aiohttp
from msgspec import structs

from rig.command import print_table
from rig.process import free_port, running
from rig.proxies import KEY, litellm, streamward
from streamward.demo.provider import Provider
from streamward.demo.script import body
from streamward.mends.mender import Lessons, Mender
from streamward.wire.chat import CHAT
from support.tellers import ChatTeller, MessagesTeller, ResponsesTeller, Said

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.conversations import DAMAGES, SCHEMAS, damage, damaged_once, kinds_for, refused_cases, valid
from support.mending import MUTE, at, reworded, run
from support.simulation import config_of
from support.vendors import VENDORS

TELLERS = {"chat": ChatTeller(), "messages": MessagesTeller(), "responses": ResponsesTeller()}
#: LiteLLM repairs by provider and model. Its `gemini/` and `ollama/` speak other APIs, so those two are `openai/`.
LITELLM_MODELS = {
    "openai": "openai/gpt-5.1",
    "azure": "azure/gpt-4o",
    "gemini": "openai/gemini-3-flash",
    "deepseek": "deepseek/deepseek-reasoner",
    "mistral": "mistral/mistral-large-latest",
    "moonshot": "moonshot/kimi-k2.5",
    "groq": "groq/llama-3.3-70b-versatile",
    "xai": "xai/grok-4",
    "openrouter": "openrouter/mistralai/mistral-large",
    "vllm": "hosted_vllm/devstral",
    "sglang": "hosted_vllm/qwen3",
    "llamacpp": "openai/devstral",
    "ollama": "openai/llama3.2",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "responses": "openai/gpt-5",
}


async def post(session, url, request, key=KEY):
    async with session.post(url, json=request, headers={"Authorization": f"Bearer {key}"}) as reply:
        return reply.status, await reply.text()


async def against_vendors():
    """Each kind of damage, once for each vendor that refuses it."""
    accepted = []

    def answer(received):
        if received.method != "POST":  # LiteLLM asks some servers for their models
            return body({}, 404)
        vendor = VENDORS[received.path.split("/")[1]]
        if refusal := vendor.refusal(received.json):
            return body(refusal[1], refusal[0])
        accepted.append(json.dumps(received.json))
        return body(
            TELLERS[vendor.dialect].whole(Said("Fine.")) | {"service_tier": "default"}
        )  # LiteLLM needs it of Groq

    async def outcome(url, conversation, request, key=KEY):
        status, _ = await post(session, url, request | {"stream": False}, key)
        lost = status == 200 and any(text not in accepted[-1] for text in conversation.said())
        return "lossy" if lost else "mended" if status == 200 else "refused"

    async with Provider(answer, keep=False) as provider, aiohttp.ClientSession() as session:
        roots = {name: f"http://127.0.0.1:{provider.port}/{name}" for name in VENDORS}
        ours = {
            "upstreams": {name: {"url": f"{root}/v1", "client_key": True} for name, root in roots.items()},
            "routes": [{"model": [name], "to": [name]} for name in roots],
        }
        theirs = {
            "model_list": [
                {"model_name": name, "litellm_params": {"model": model, "api_base": roots[name], "api_key": KEY}}
                for name, model in LITELLM_MODELS.items()
            ],
            "litellm_settings": {"drop_params": True, "modify_params": True},
            "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        }
        rows, total = [], Counter()
        async with streamward(provider.url, ours) as proxy, litellm(provider.url, theirs) as peer:
            for name, vendor in VENDORS.items():
                counts, path = Counter(), TELLERS[vendor.dialect].path
                healthy = valid(random.Random(0), 2)
                for door in (proxy, peer):  # or else a count of nothing could be a fault of this set-up
                    assert (
                        await outcome(door.url + path, healthy, healthy.request(vendor) | {"model": name}) != "refused"
                    ), (name, door.url)
                for number, kind in enumerate(kinds_for(vendor)):
                    request = (conversation := damaged_once(vendor, kind)).request(vendor) | {"model": name}
                    if not vendor.refusal(request):
                        continue
                    counts["cases"] += 1
                    # A key for each case, so that none gains from what another taught.
                    counts["ours " + await outcome(proxy.url + path, conversation, request, f"key-{number}")] += 1
                    counts["theirs " + await outcome(peer.url + path, conversation, request)] += 1
                    if name == "anthropic" and (kind in DAMAGES or kind in SCHEMAS):
                        in_chat = conversation.request(VENDORS["openai"]) | {"model": name, "max_tokens": 4096}
                        total["translated"] += 1
                        total["translated " + await outcome(f"{peer.url}/chat/completions", conversation, in_chat)] += 1
                rows.append((name, counts))
                total += counts
        columns = ("cases", "ours mended", "ours lossy", "theirs mended", "theirs lossy")
        head = ("Vendor", "Refused directly", "streamward", "with text lost", "LiteLLM", "with text lost")
        print_table(head, [(name, *(str(counts[key]) for key in columns)) for name, counts in [*rows, ("all", total)]])
        print(
            f"Anthropic's history and schema cases, sent to LiteLLM as Chat: {total['translated mended']} of "
            f"{total['translated']} mended, and {total['translated lossy']} more with text lost."
        )


_RENDER = """
{%- if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}
{%- for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n
{%- endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"""
#: The checks that the templates of Mistral's, Qwen's and Gemma's models make.
TEMPLATES = {
    "roles alternate": """{%- set turn = namespace(user=true) %}{%- for m in messages %}
{%- if not (loop.first and m.role == 'system') and m.role != 'tool' and not m.tool_calls %}
{%- if m.role != ('user' if turn.user else 'assistant') %}
{{- raise_exception('After the optional system message, conversation roles must alternate user/assistant/...') }}
{%- endif %}{%- set turn.user = not turn.user %}{%- endif %}{%- endfor %}""",
    "system first": """{%- for m in messages %}{%- if m.role == 'system' and not loop.first %}
{{- raise_exception('System message must be at the beginning.') }}{%- endif %}{%- endfor %}""",
    "nine-character ids": """{%- for m in messages %}
{%- for call in m.tool_calls or [] %}{%- if call.id | length != 9 %}
{{- raise_exception('Tool call IDs should be alphanumeric strings with length 9!') }}{%- endif %}{%- endfor %}
{%- endfor %}""",
}


async def against_llama(server, model):
    rows, vendor = [], VENDORS["llamacpp"]
    for name, checks in TEMPLATES.items():
        port, counts, left = free_port(), Counter(), []
        url = f"http://127.0.0.1:{port}/v1"
        command = [server, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-c", "2048", "-np", "1", "-t", "1"]
        command += ["--jinja", "--chat-template-file", "strict.jinja"]
        async with (
            running(command, port, {"strict.jinja": checks + _RENDER}, {}),
            streamward(url) as proxy,
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session,
        ):
            healthy = valid(random.Random(0), 1).request(vendor) | {"max_tokens": 4}
            while (said := await post(session, f"{url}/chat/completions", healthy))[0] == 503:
                await asyncio.sleep(0.2)
            assert said[0] == 200, said
            for number, kind in enumerate([*DAMAGES, *SCHEMAS]):
                request = damaged_once(vendor, kind).request(vendor) | {"max_tokens": 4}
                # The template is applied, and the grammar built, with nothing generated.
                if (await post(session, f"{url[:-3]}/apply-template", request))[0] == 200:
                    continue
                status, refusal = await post(session, f"{url}/chat/completions", request)
                assert status != 200, kind
                status, reply = await post(session, f"{proxy.url}/chat/completions", request, f"key-{number}")
                answered = status == 200 and '"finish_reason":"' in reply and '"error"' not in reply
                counts.update(refused=1, answered=answered)
                left += [] if answered else [f"{kind}: {refusal[:200]} -> {reply[:200]}"]
        rows.append((name, str(counts["refused"]), str(counts["answered"])))
        print(*left, sep="\n", end="\n" * bool(left))
    print_table(("Template", "Refused directly", "Answered through the proxy"), rows)


def at_random():
    """Up to three kinds of damage at once, from seeds that the tests do not use."""
    counts = Counter()
    for vendor in VENDORS.values():
        for seed in range(2000, 3000):
            rng = random.Random(seed)
            conversation = valid(rng, rng.randint(1, 3), ends_in_result=rng.random() < 0.5)
            for kind in rng.sample(kinds_for(vendor), rng.randint(1, 3)):
                damage(conversation, kind, vendor, rng)
            request, lessons = conversation.request(vendor), Lessons()
            if vendor.refusal(request):
                tries = (number for number in (1, 2) if not at(vendor, request, lessons=lessons).refusal)
                counts[next(tries, None)] += 1
    print(f"Of {counts.total()} refused, {counts[1]} were accepted in the same turn and {counts[2]} in the next.")


def without_wordings():
    """The cases of `against_vendors`, with less and less for a rule to go on."""
    config = config_of()
    plan = config.plan("m")
    unruled = SimpleNamespace(plan=lambda _: replace(plan, rules=structs.replace(plan.rules, refusals=[])))
    modes = {
        "The vendors' words": (lambda vendor: vendor.refusal, config),
        "The same, with no refusal rules": (lambda vendor: vendor.refusal, unruled),
        f'"{MUTE}", with the vendors\' statuses': (lambda vendor: reworded(vendor, MUTE), config),
        f'"{MUTE}", as a 400': (lambda vendor: reworded(vendor, MUTE, 400), config),
        "Other words that name nothing, as a 400": (lambda vendor: reworded(vendor, "Anfrage abgelehnt.", 400), config),
    }
    rows = []
    for name, (refuses, config) in modes.items():
        counts = Counter()
        for vendor, _, conversation in refused_cases():
            options = (conversation.request(vendor), refuses(vendor), vendor.dialect, Lessons())
            first, again = run(*options, config=config), run(*options, config=config)
            counts["cases"] += 1
            if not first.refusal:
                lost = any(text not in json.dumps(first.sent) for text in conversation.said())
                counts.update(mended=1, lost=lost, requests=len(first.wordings), once=len(again.wordings) == 1)
        figures = (counts["cases"], counts["mended"], counts["lost"], f"{counts['requests'] / counts['mended']:.2f}")
        rows.append((name, *map(str, figures), str(counts["once"])))
    print_table(("Refusals in", "Cases", "Mended", "With text lost", "Mean requests", "Next time in one"), rows)


def least_cpu(work, times=3):
    def once():
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(times))


def mending_cost(vendor, megabytes):
    """Of the mends alone: the vendor's refusals are played back."""
    rng = random.Random(0)
    conversation = valid(rng, 400 * megabytes)
    for turn in conversation.turns:
        turn["text"] += " x" * 500 * (turn["role"] == "tool")
    for kind in ("lost result", "long id", "foreign id", "foreign reasoning"):
        damage(conversation, kind, vendor, rng)
    request, lessons = conversation.request(vendor), Lessons()
    mended, sent = at(vendor, request, lessons=lessons), json.dumps(request).encode()
    refusals = [vendor.refusal(wording.data) for wording in mended.wordings]
    assert not mended.refusal

    def played(replies, lessons=None):
        replies = iter(replies)
        run(request, lambda _: next(replies), vendor.dialect, lessons, body=sent)

    first, later = least_cpu(lambda: played(refusals)), least_cpu(lambda: played([None], lessons))
    return vendor.name, f"{len(sent) / 1e6:.1f}", str(len(refusals) - 1), f"{first * 1e3:.0f}", f"{later * 1e3:.0f}"


def cost():
    rows = [mending_cost(VENDORS[name], size) for name in ("mistral", "anthropic", "responses") for size in (1, 2, 4)]
    print_table(("Vendor", "MB", "Refusals", "First turn, ms", "Later turns, ms"), rows)

    data = valid(random.Random(0), 100).request(VENDORS["openai"])
    asked, plan, lessons = CHAT.request(json.dumps(data).encode(), data), config_of().plan("m"), Lessons()
    asked.headers = {"authorization": "me"}

    def healthy(times):
        return (
            least_cpu(lambda: [Mender(asked, plan, lessons).first(plan.targets[0], 0) for _ in range(times)])
            / times
            * 1e6
        )

    print(f"A healthy request of {len(data['messages'])} messages: {healthy(10_000):.1f} µs")
    at(VENDORS["openai"], damaged_once(VENDORS["openai"], "lost result").request(VENDORS["openai"]), lessons=lessons)
    print(f"The same, from a caller whose history was mended in the last hour: {healthy(20):.0f} µs")


async def main(options):
    if "vendors" in options.parts:
        await against_vendors()
    if "blind" in options.parts:
        without_wordings()
    if "random" in options.parts:
        at_random()
    if "llama" in options.parts:
        await against_llama(options.server, options.model)
    if "cost" in options.parts:
        cost()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", default="vendors,blind,random,llama,cost")
    parser.add_argument("--server", help="the llama-server program")
    parser.add_argument("--model", help="a GGUF file")
    given = parser.parse_args()
    if "llama" in given.parts and not (given.server and given.model):
        parser.error("the llama part needs --server and --model")
    asyncio.run(main(given))
