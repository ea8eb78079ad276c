"""Anthropic Messages."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import Json, as_str
from streamward.wire.messages import bodies
from streamward.wire.messages.porting import MessagesExporter, MessagesImporter
from streamward.wire.messages.reader import MessagesReader
from streamward.wire.messages.request import MessagesRequest
from streamward.wire.messages.writer import MessagesWriter, error_body
from streamward.wire.request import Request


class Messages(Dialect):
    name = "messages"
    path = "/messages"
    side_paths = ("/messages/count_tokens",)
    adds_version = True
    vendor, foreign_vendors = "anthropic", ("openai",)
    key_header: ClassVar[str | None] = "x-api-key"
    headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}
    option_headers = ("anthropic-version", "anthropic-beta")
    option_parameters = ("beta",)
    hallmark = rb'"(?:type|object)": ?"message[._]'
    reader = MessagesReader
    writer = MessagesWriter
    explode = staticmethod(bodies.explode)
    error_body = staticmethod(error_body)
    exporter, importer = MessagesExporter(), MessagesImporter()
    words_for_a_cut = ("pause_turn",)

    def is_own_reply(self, piece: bytes) -> bool:
        return bool(re.search(rb'"stop_reason": ?(null|")', piece))

    def is_client(self, path: str, headers: Mapping[str, str]) -> bool:
        return "anthropic-version" in headers or "/v1/messages" in path

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        return MessagesRequest(body, data) if isinstance(data.get("messages"), list) else None

    def greeting(self, model: str, streamed: bool) -> Json:
        prompt = [{"role": "user", "content": "Hello"}]
        return {"model": model, "stream": streamed, "messages": prompt, "max_tokens": 10**9}

    def token_count(self, path: str, tokens: int) -> Json | None:
        return {"input_tokens": tokens} if path.rstrip("/").endswith("/count_tokens") else None

    def in_own_terms(self, failure: Failure) -> Failure:
        # Claude Code compacts only after these words.
        overflow = "prompt is too long: " * (failure.kind is ErrorClass.CONTEXT_OVERFLOW)
        return replace(failure, message=overflow + failure.message, error={})

    def error_code(self, failure: Failure) -> str:
        return super().error_code(failure) or as_str((failure.error or {}).get("type"))

    def status_of(self, failure: Failure) -> int:
        return 529 if failure.kind is ErrorClass.OVERLOADED and not failure.status else failure.http_status

    def refusal_body(self, status: int, code: str, message: str) -> Json:
        return error_body(Failure(message, ErrorClass.BAD_REQUEST, status, {"code": code}))


MESSAGES = Messages()
