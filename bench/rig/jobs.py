"""Requests that name the reply they are to get, so that one provider can serve any mix through any proxy."""

import gzip
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from rig.proxies import MODEL
from streamward.demo.provider import Provider, Received, Script
from streamward.demo.script import Reply, body, error
from streamward.wire.jsonio import Json, dumps

#: LiteLLM and smg ask which models there are.
MODELS = body({"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": "bench"}]})

_JOB = re.compile(rb"This is job (\d+)\.")
_numbers = itertools.count()
_scripts: dict[int, Script] = {}


def provider(**options: Any) -> Provider:
    return Provider(_reply, keep=False, **options)


def _reply(received: Received) -> Reply:
    if received.method == "GET":
        return MODELS
    is_gzip = received.headers.get("Content-Encoding") == "gzip"
    named = _JOB.search(gzip.GzipFile(fileobj=BytesIO(received.body)).read(1000) if is_gzip else received.body)
    if (script := named and _scripts.get(int(named[1]))) is None:
        return error(400, "There is no such job.")
    return script(received) if callable(script) else script


def prompt_for(script: Script) -> str:
    """Words that make any of these providers follow `script`."""
    _scripts[number := next(_numbers)] = script
    return f"This is job {number}. Please explain how it works."


@contextmanager
def passing_prompt_for(script: Script) -> Iterator[str]:
    """The same, with the script forgotten afterwards."""
    prompt = prompt_for(script)
    number = next(reversed(_scripts))
    try:
        yield prompt
    finally:
        del _scripts[number]


def chat_request(prompt: str, history: Sequence[Json] = (), **fields: Any) -> bytes:
    return dumps({"model": MODEL, "messages": [{"role": "user", "content": prompt}, *history], "stream": True} | fields)
