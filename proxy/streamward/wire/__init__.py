"""Reads and writes what is on the wire. Each API is a dialect, and all are read into one vocabulary. No I/O."""
