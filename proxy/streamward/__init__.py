"""A sidecar proxy that mends broken LLM streams on the wire."""
