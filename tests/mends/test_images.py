"""Images that a provider refuses for their size."""

import io
import random
import subprocess
import sys
from base64 import b64decode, b64encode

import pytest
from PIL import Image

from support.mending import once

TOO_WIDE = "messages.0.content.0.image: At least one of the image dimensions exceed max allowed size: 200 pixels"


def encoded(image, kind="PNG"):
    image.save(written := io.BytesIO(), kind)
    return b64encode(written.getvalue()).decode()


def block(data, kind="png"):
    return {"type": "image", "source": {"type": "base64", "media_type": f"image/{kind}", "data": data}}


def sent(said, *content):
    request = {"messages": [{"role": "user", "content": list(content)}]}
    return once(request, said, dialect="messages").sent["messages"][0]["content"]


def opened(sent_block):
    return Image.open(io.BytesIO(b64decode(sent_block["source"]["data"])))


@pytest.mark.parametrize(
    ("mode", "kind", "becomes"), [("RGB", "JPEG", "JPEG"), ("P", "GIF", "PNG"), ("LA", "PNG", "PNG")]
)
def test_only_the_image_that_is_too_large_is_scaled_and_keeps_its_shape(mode, kind, becomes):
    large, small = (block(encoded(Image.new(mode, size), kind), kind.lower()) for size in ((800, 400), (200, 100)))
    scaled, kept = sent(TOO_WIDE, large, small)
    assert (opened(scaled).size, opened(scaled).format, kept) == ((200, 100), becomes, small)
    assert scaled["source"]["media_type"] == f"image/{becomes.lower()}"


def test_an_image_in_a_result_is_scaled_to_the_bytes_that_the_error_allows():
    noise = block(encoded(Image.frombytes("L", (300, 300), random.Random(0).randbytes(90_000))))
    result = {"type": "tool_result", "tool_use_id": "t", "content": [noise]}
    [scaled] = sent("image exceeds 5 MB maximum: 120000 bytes > 30000 bytes", result)[0]["content"]
    assert 10_000 < len(scaled["source"]["data"]) <= 30_000


def test_an_error_that_only_points_at_a_large_image_has_it_scaled_to_a_usual_size():
    url = f"data:image/png;base64,{encoded(Image.new('L', (4000, 10)))}"
    request = {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]}
    [image] = once(request, "messages[0].content[0].image_url: 尺寸过大").sent["messages"][0]["content"]
    assert Image.open(io.BytesIO(b64decode(image["image_url"]["url"].partition(",")[2]))).size == (2000, 5)


@pytest.mark.parametrize("data", ["not base64", "AAAA", encoded(Image.new("RGB", (800, 400)))[:120]])
def test_an_image_that_cannot_be_read_is_left_for_the_provider_to_refuse(data):
    assert sent(TOO_WIDE, block(data)) == [block(data)]


def test_pillow_is_not_imported_with_the_mends():
    check = "import sys, streamward.mends.images; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
