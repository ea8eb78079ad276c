"""JSON in and out, fast, without refusing anything that is valid."""

import json
from typing import Any

import jiter

Json = dict[str, Any]


def loads(data: bytes) -> Any:
    """Parse `data`, or raise ValueError."""
    try:
        return jiter.from_json(data)
    except ValueError:
        # jiter refuses some valid JSON: half a surrogate pair, deep nesting, a byte order mark.
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    try:
        return jiter.to_json(value)
    except ValueError:
        return json.dumps(value, separators=(",", ":")).encode()


def is_json(text: str | bytes) -> bool:
    """Strictly so: without the NaN and Infinity that only Python reads."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    try:
        if b"NaN" in data or b"Infinity" in data:
            json.loads(data, parse_constant=int)  # which refuses them
        else:
            loads(data)
    except (ValueError, RecursionError):
        return False
    return True


# Providers and clients put null, or anything else, where a field of one type belongs. These read such a field.


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_str(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: object) -> int | None:
    return value if type(value) is int else None
