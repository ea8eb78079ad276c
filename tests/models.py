"""Scripted models that read a continuation request as a real one would."""

import re


def conversation(request):
    data = request.json
    return data.get("messages") or data["input"]


def partial_in(request):
    """The answer so far, as the request shows it; empty for the client's own request."""
    return next((m["content"] for m in conversation(request)[-2:] if m.get("role") == "assistant"), "")


def quote_in(request):
    """The words that the model is asked to repeat; None if it is not asked."""
    found = re.search(r"<last_words>(.*)</last_words>", str(conversation(request)[-1].get("content")), re.DOTALL)
    return found and found[1]


def obedient(answer, request):
    """What a model that does as it is told would say next."""
    return (quote_in(request) or "") + answer[len(partial_in(request)) :]
