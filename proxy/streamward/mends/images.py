"""Scales down the images that a provider refuses for their size."""

import io
from base64 import b64decode, b64encode
from collections.abc import Collection
from hashlib import blake2b
from typing import Any, NamedTuple

from streamward.table import Table
from streamward.wire.conversation import Conversation, Media

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
#: Decoding takes the event loop, and four bytes a pixel.
_MOST_PIXELS = 100_000_000
_MOST_ROUNDS = 4


class Size(NamedTuple):
    """The most that an image may measure. The defaults are within every large provider's limits."""

    side: int = 2000
    #: Of its base64.
    length: int = 4_000_000


# A history brings its images back on every turn.
_SCALED: Table[tuple[bytes, Size], tuple[str, str]] = Table(64 << 20)


def scale_down(conversation: Conversation, sizes: Collection[Size]) -> Conversation:
    """Scale each image that is over any of these sizes. One that cannot be read stays as it is."""
    most = Size(min(size.side for size in sizes), min(size.length for size in sizes))

    def scaled(piece: Any) -> Any:
        if not (isinstance(piece, Media) and piece.kind == "image" and piece.data):
            return piece
        key = blake2b(piece.data.encode(errors="replace"), digest_size=16).digest(), most
        if (known := _SCALED.get(key)) is None:
            _SCALED.put(key, known := _smaller(piece.data, most) or ("", ""), size=len(known[1]))
        return piece.but(media_type=known[0], data=known[1]) if known[1] else piece

    return conversation.map_pieces(scaled)


def _smaller(data: str, most: Size) -> tuple[str, str] | None:
    """Return the media type and base64 of a smaller copy, or None if none is needed or can be made."""
    from PIL import Image, ImageOps  # it takes 10 MB, and few processes need it

    try:
        with Image.open(io.BytesIO(b64decode(data)), formats=_FORMATS) as opened:
            side, kind = max(opened.size), opened.format if opened.format in ("JPEG", "WEBP") else "PNG"
            is_within = side <= most.side and len(data) <= most.length
            if is_within or opened.width * opened.height > _MOST_PIXELS or getattr(opened, "is_animated", False):
                return None
            # Pillow scales the other modes by picking pixels, which makes text unreadable.
            is_smooth = opened.mode in ("RGB", "RGBA", "L")
            image = opened if is_smooth else opened.convert("RGBA" if opened.has_transparency_data else "RGB")
            for _ in range(_MOST_ROUNDS):
                side = min(side, most.side, max(int(side * 0.9 * (most.length / len(data)) ** 0.5), 1))
                image.thumbnail((side, side))
                ImageOps.exif_transpose(image).save(written := io.BytesIO(), kind, quality=90)
                if len(data := b64encode(written.getvalue()).decode()) <= most.length:
                    return f"image/{kind.lower()}", data
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        pass
    return None
