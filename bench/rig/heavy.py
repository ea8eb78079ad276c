"""Single requests and replies that are far larger than usual, but within the default limits."""

import asyncio
import gzip
import json
from collections.abc import Callable, Sequence

from rig.client import Client, WrongReply
from rig.jobs import chat_request, prompt_for
from rig.texts import CHAT, noise, prose, prose_tokens, tokens, whole
from rig.workloads import Errand, at_once, errand
from streamward.demo.script import body
from streamward.wire.jsonio import Json

MB = 1_000_000


def _prompt(history: Sequence[Json], compressed: bool = False) -> Errand:
    answer = prose_tokens(20, "heavy")
    request = chat_request(prompt_for(at_once(whole(answer))), history)
    if compressed:
        return errand(gzip.compress(request, 1), "".join(answer), headers={"Content-Encoding": "gzip"})
    return errand(request, "".join(answer))


def images(megabytes: int) -> Errand:
    urls = [f"data:image/png;base64,{noise(2 * MB, seed)}" for seed in range(megabytes // 2)]
    return _prompt([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}} for url in urls]}])


def conversation(messages: int, characters: int, compressed: bool = False) -> Errand:
    pair = [{"role": role, "content": prose(characters, role)} for role in ("assistant", "user")]
    return _prompt(pair * (messages // 2), compressed)


def one_event(text: str) -> Errand:
    return errand(chat_request(prompt_for(at_once(whole([text])))), text)


def one_call(content: str) -> Errand:
    arguments = json.dumps({"content": content})
    sent = [CHAT.opening(), *CHAT.call("write_file", arguments, size=len(arguments)), *CHAT.ending("tool_calls")]
    return errand(chat_request(prompt_for(at_once(sent))), "", arguments=arguments)


def one_body(text: str) -> Errand:
    return errand(chat_request(prompt_for(body(CHAT.completion(text))), stream=False), text)


def flood(count: int) -> Errand:
    answer = prose_tokens(count, "flood")
    return errand(chat_request(prompt_for(at_once(whole(answer)))), "".join(answer))


def loop(pieces: Sequence[str]) -> Errand:
    request = chat_request(prompt_for(at_once(whole(pieces))))

    async def run(client: Client) -> None:
        if "repetition" not in ((await client.ask(request)).error or ""):
            raise WrongReply("the loop was not cut")

    return run


_LOOP = prose(200, "loop") + " "

#: Each is made only when it is wanted.
HEAVY: dict[str, Callable[[], Errand]] = {
    "nothing": lambda: lambda _: asyncio.sleep(0.5),
    "a 20 MB prompt with images": lambda: images(20),
    "a 120 MB prompt with images": lambda: images(120),
    "a 20 MB prompt of 200,000 messages": lambda: conversation(200_000, 70),
    "a 100 MB prompt of text, gzipped": lambda: conversation(1000, 100_000, compressed=True),
    "an event of 2 MB of prose": lambda: one_event(prose(2 * MB, 0)),
    "an event of 60 MB of base64": lambda: one_event(noise(60 * MB)),
    "a tool call of 2 MB of prose, in one event": lambda: one_call(prose(2 * MB, 0)),
    "a reply of 2 MB of prose, not streamed": lambda: one_body(prose(2 * MB, 0)),
    "100,000 events at once": lambda: flood(100_000),
    "a loop of 500,000 characters, in tokens": lambda: loop(tokens(_LOOP * 2500)),
    "a loop of 20 MB, in one event": lambda: loop([_LOOP * 100_000]),
}
