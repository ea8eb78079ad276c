"""The guards. Each is written once, against the vocabulary in `wire`, and knows no other guard. No I/O."""
