"""What is on the wire: SSE framing, one small vocabulary, and the dialects that are read into it. No I/O."""
