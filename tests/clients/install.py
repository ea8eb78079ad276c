"""Puts the pinned clients, and the scripts that drive them, in a folder outside the repository."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import click

DRIVERS = Path(__file__).parent / "drivers"


def install(folder: Path) -> None:
    for tool in ("node", "npm", "uv"):
        if not shutil.which(tool):
            raise click.ClickException(f"{tool} is not on PATH. The clients need Node 22.19 or later, npm and uv.")
    shutil.copytree(DRIVERS, folder, dirs_exist_ok=True)
    npm_options = ("--engine-strict", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
    for command in (
        ("npm", "install", "--loglevel=error", *npm_options),
        ("uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, "venv"),
        ("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", "venv", "-r", "requirements.txt"),
    ):
        if subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode:
            raise click.ClickException(f"`{' '.join(command)}` failed in {folder}.")


def pinned_versions() -> dict[str, str]:
    python = dict(line.split("==") for line in (DRIVERS / "requirements.txt").read_text().split())
    return python | json.loads((DRIVERS / "package.json").read_text())["dependencies"]
