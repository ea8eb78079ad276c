"""The recorded Chat Completions streams, and which of them are not healthy."""

from support.simulation import SHARED, payloads

STREAMS = sorted((SHARED / "recordings" / "chat").glob("*.sse"))
# name: (status, the start of the provider's message, upstream requests)
FAILED = {
    "alibaba-qwen3-vl-flash-image-gif-url": (400, "<400> InternalError", 1),
    "groq-kimi-k2-tools-sqrt-1": (400, "Failed to call a function", 2),
    "groq-llama-3-1-8b-instant-tools-sqrt-1": (400, "tool call validation failed", 2),
    "groq-tool-use-failed-error-with-text": (200, "Tool choice is required", 2),
    "openai-gpt-audio-stop": (200, "Could not finish the message", 1),
    "openrouter-error": (200, "Token limit reached", 1),
    "openrouter-qwen3-5-122b-a10b-jsonschema": (400, "Provider returned error", 1),
    "openrouter-qwen3-5-35b-a3b-jsonschema": (400, "Provider returned error", 1),
}


def recorded_text(file):
    choices = [choice for event in payloads(file.read_bytes()) for choice in event.get("choices", [])]
    contents = [choice.get("delta", {}).get("content") for choice in choices]
    return "".join(content for content in contents if isinstance(content, str))


TAGGED = {file.stem for file in STREAMS if "think>" in recorded_text(file)}
