"""Stands in for an agent: it asks its provider once, and then runs each command of `orders.json` in the given shell."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from time import monotonic

import httpx

_ROUNDS = 5


def run(command, variables=None):
    began = monotonic()
    done = subprocess.run([sys.argv[1], "-c", command], stdin=subprocess.DEVNULL, capture_output=True, env=variables)
    return (done.stdout + done.stderr).decode(errors="replace"), done.returncode, monotonic() - began


def announce(name):
    """Tells the servers whose requests come next. A bare socket takes no proxy."""
    with socket.create_connection(("127.0.0.1", orders["port"])) as connection:
        connection.sendall(f"GET /next HTTP/1.0\r\nThing: {name}\r\n\r\n".encode())
        connection.recv(1)


orders = json.loads(Path("orders.json").read_text())
asking = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
status = httpx.post(f"{os.environ['STAND_IN_BASE_URL']}/chat/completions", json=asking, timeout=60).status_code
results = {}
for name, command, is_timed in orders["things"]:
    announce(name)
    results[name] = [*run(command)[:2], None]
    announce("")
    if is_timed and sys.argv[2] == "timed":  # in turn, since the machine's load changes
        rounds = [[run(command, variables)[2] for variables in (None, orders["variables"])] for _ in range(_ROUNDS)]
        results[name][2] = min(ours for ours, _ in rounds) / min(plain for _, plain in rounds)
Path("results.json").write_text(json.dumps({"status": status, "things": results}))
