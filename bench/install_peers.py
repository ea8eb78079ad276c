"""Installs LiteLLM, Portkey and smg in $STREAMWARD_PEERS, or ~/.cache/streamward-peers. Needs uv and npm."""

import json
import subprocess

from rig.proxies import PEERS

PORTKEY = {
    "private": True,
    "dependencies": {"@portkey-ai/gateway": "1.15.2"},
    # With later releases of these, its streams fail.
    "overrides": {"hono": "4.9.7", "@hono/node-server": "1.13.5", "@hono/node-ws": "1.2.0"},
}

if __name__ == "__main__":
    (PEERS / "portkey").mkdir(parents=True, exist_ok=True)
    (PEERS / "portkey/package.json").write_text(json.dumps(PORTKEY))
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=PEERS / "portkey", check=True)
    for name, requirement in {"litellm": "litellm[proxy]", "smg": "smg"}.items():
        subprocess.run(["uv", "venv", "--quiet", "--allow-existing", PEERS / name], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", PEERS / name, requirement]
        subprocess.run(install, check=True)
        subprocess.run(["uv", "pip", "show", "--python", PEERS / name, name], check=True)
