"""Exchanges that Gemini and Ollama really had. They are read from beside the checkout, and skipped without it."""

import json
import random

import pytest

from streamward.demo.script import Reply
from streamward.wire.dialects import dialect_at
from support.simulation import SHARED, scattered, simulate

FILE = SHARED / "recordings" / "native.jsonl"
pytestmark = pytest.mark.skipif(not FILE.exists(), reason="the recordings are not here")


@pytest.fixture(scope="module")
def rows():
    return [json.loads(line) for line in FILE.read_text().splitlines()]


def replayed(row):
    pieces = scattered(row["body"].encode(), random.Random(0), 3000)
    reply = Reply(pieces, row["status"], {"content-type": row["content_type"]})
    dialect = dialect_at(row["path"].partition("?")[0])
    return simulate(reply, request=json.loads(row["request"]), dialect=dialect, path=row["path"])


def test_a_healthy_exchange_passes_byte_for_byte_from_one_request(rows):
    changed = []
    for row in (row for row in rows if row["status"] == 200):
        result = replayed(row)
        if (result.wire.decode(), len(result.requests)) != (row["body"], 1):
            changed.append((len(result.requests), *sorted(result.turn.report.repairs)))
    # Eight calls have an argument that their tool forbids, and one is to a tool that does not exist.
    assert sorted(changed) == [(1, "tool_call_mismatch")] * 8 + [(2, "correction", "tool_call_flawed")]


def test_an_error_comes_through_with_its_status_and_its_words(rows):
    for row in (row for row in rows if row["status"] != 200):
        result = replayed(row)
        assert (result.status, result.error) == (row["status"], json.loads(row["body"])["error"])


def test_a_request_is_written_back_as_it_came_and_as_it_meant_when_every_piece_is_written_anew(rows):
    for row in rows:
        data = json.loads(row["request"])
        codec = dialect_at(row["path"].partition("?")[0]).request(b"", data, row["path"]).codec
        conversation = codec.read(data)
        assert codec.write(conversation) is data
        anew = codec.read(codec.write(conversation.map_pieces(lambda piece: piece.but())))
        assert meaning(anew) == meaning(conversation), row["file"]


def meaning(value):
    if isinstance(value, tuple):
        return list(map(meaning, value))
    fields = set(getattr(value, "__struct_fields__", ())) - {"source", "body", "extra"}
    return {name: meaning(getattr(value, name)) for name in fields} if fields else value
