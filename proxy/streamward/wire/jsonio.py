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


def object_in(data: bytes) -> Json:
    """Parse all of an object that has been read before in part. The fields that were skipped need not be UTF-8."""
    try:
        return as_dict(loads(data if data.isascii() else data.decode(errors="replace").encode()))
    except ValueError:
        return {}


def loads_exactly(text: str) -> Any:
    """Parse JSON that is only to be written again, so that each number keeps its digits. Other text stays a string."""
    try:
        return jiter.from_json(text.encode(errors="replace"), float_mode="lossless-float")
    except ValueError:
        return text


def loads_partly(data: bytes) -> Any:
    """Parse as much as there is of JSON that was cut, or raise ValueError."""
    return jiter.from_json(data, partial_mode="trailing-strings")


def dumps_whole(value: Any) -> bytes:
    """Write JSON in which half a surrogate pair becomes U+FFFD."""
    try:
        return jiter.to_json(value)
    except ValueError:
        return whole_characters(json.dumps(value, separators=(",", ":"), ensure_ascii=False)).encode()


def whole_characters(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def is_json(text: str | bytes) -> bool:
    """Whether text is strict JSON, without the NaN and Infinity that only Python reads."""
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


def is_filled(value: object) -> bool:
    """Whether a value holds anything. Servers in Go or Java send every field, blank where it does not apply."""
    return any(map(is_filled, value.values())) if isinstance(value, dict) else bool(value)


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_str(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: object) -> int | None:
    return value if type(value) is int else None
