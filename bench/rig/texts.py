"""Text that reads like an answer and does not repeat, and the events that carry it."""

import re
import string
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from pydoc_data.topics import topics
from random import Random
from typing import Any

from rig.proxies import MODEL
from streamward.demo.script import ChatScript

CHAT = ChatScript("chatcmpl-C9xQ4mT7bWk2Zr8LhN5vYd3FsJp6A", f"{MODEL}-2024-07-18")

_TOKEN = re.compile(r"\s*\w{1,6}|\s*[^\w\s]+|\s+")


@cache
def _followers() -> dict[str, list[str]]:
    """Which word follows which in Python's reference manual."""
    words = re.findall(r"(?<!\S)[A-Za-z][a-z’]*[.,]?(?!\S)", " ".join(topics.values()))
    followers = defaultdict(list)
    for word, following in pairwise([*words, words[0]]):
        followers[word].append(following)
    return followers


def prose(characters: int, seed: int | str) -> str:
    random, word, pieces, size = Random(seed), "The", [], 0
    while size <= characters:
        word = random.choice(_followers()[word])
        pieces.append(word + ("\n\n" if word.endswith(".") and random.random() < 0.3 else " "))
        size += len(pieces[-1])
    return "".join(pieces)[: characters - 1] + "."


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def prose_tokens(count: int, seed: int | str) -> list[str]:
    return tokens(prose(count * 8, seed))[:count]


def events(pieces: Iterable[str]) -> list[bytes]:
    """About 300 bytes each, with the fields that OpenAI sends. Its padding differs in every event."""
    random = Random(0)
    fixed: dict[str, Any] = {"service_tier": "default", "system_fingerprint": "fp_560af6e559"}
    return [
        CHAT.chunk({"content": piece}, **fixed, obfuscation="".join(random.choices(string.ascii_letters, k=padding)))
        for piece in pieces
        for padding in [-len(piece) % 16]
    ]


def whole(pieces: Iterable[str]) -> list[bytes]:
    return [CHAT.opening(), *events(pieces), *CHAT.ending()]


def noise(characters: int, seed: int = 0) -> str:
    """Base64, as images are sent."""
    return b64encode(Random(seed).randbytes(characters * 3 // 4)).decode()
