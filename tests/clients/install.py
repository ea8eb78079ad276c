"""Puts the pinned clients, and the scripts that drive them, in a folder outside the repository."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import click

folder_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    envvar="STREAMWARD_CLIENTS",
    default=Path.home() / ".cache/streamward-clients",
    show_default=True,
    show_envvar=True,
    help="Where the clients are installed.",
)


def install(drivers: Path, folder: Path, environments: dict[str, str]) -> None:
    """`environments` names each Python environment, and its file of requirements."""
    for tool in ("node", "npm", "uv"):
        if not shutil.which(tool):
            raise click.ClickException(f"{tool} is not on PATH. The clients need Node 22.19 or later, npm and uv.")
    shutil.copytree(drivers, folder, dirs_exist_ok=True)
    npm_options = ("--engine-strict", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
    commands = [("npm", "install", "--loglevel=error", *npm_options)]
    for name, requirements in environments.items():
        commands.append(("uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, name))
        commands.append(("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", name, "-r", requirements))
    for command in commands:
        if subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode:
            raise click.ClickException(f"`{' '.join(command)}` failed in {folder}.")


def pinned_versions(drivers: Path) -> dict[str, str]:
    python = dict(line.split("==") for file in drivers.glob("*.txt") for line in file.read_text().split())
    node = json.loads((drivers / "package.json").read_text())["dependencies"]
    python = {f"{name} (PyPI)" if name in node else name: version for name, version in python.items()}
    return python | {name: version.rpartition("@")[2] for name, version in node.items()}
