"""Gives the shell commands that an agent runs the environment that they would have had without `run`.

The agent needs the proxy's variables, and everything that it starts inherits them. So its shells are given a start-up
script that puts the old values back. A program that is started without such a shell keeps the variables, and the
forward proxy relays its traffic untouched.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from shlex import quote

from streamward.config.agents import Agent
from streamward.net.intercept.trust import fingerprint, write_once

#: Holds the commands that restore the variables. They may include a proxy's password, so they are in no file.
_RESTORE = "STREAMWARD_RESTORE"
_DO_RESTORE = f'eval "${{{_RESTORE}-}}"'
# A shell that runs a file, or that `run` started, may be the agent's own launcher.
_IS_NOT_LAUNCHER = '[ "$PPID" != "${STREAMWARD_PID-}" ]'
_IN_BASH = f'if [ -n "${{BASH_EXECUTION_STRING-}}" ] && {_IS_NOT_LAUNCHER}; then {_DO_RESTORE}; fi'
_IN_ZSH = f'if [[ -n "${{ZSH_EXECUTION_STRING-}}" || -o interactive ]] && {_IS_NOT_LAUNCHER}; then {_DO_RESTORE}; fi'


def restoring_variables(
    agent: Agent, changed: Mapping[str, str], environ: Mapping[str, str], folder: Path
) -> dict[str, str]:
    """Returns the further variables that have the agent's shells undo `changed`. The scripts are kept in `folder`."""
    if name := agent.shell_script_variable:
        hooks = {name: _script(folder, "startup.sh", _DO_RESTORE, quote(environ[name]) if environ.get(name) else "")}
    else:
        zshenv = f"{environ.get('ZDOTDIR') or environ.get('HOME', '')}/.zshenv"
        hooks = {
            "BASH_ENV": _script(folder, "startup.bash", _IN_BASH, _as_bash_expands(environ.get("BASH_ENV", ""))),
            "ZDOTDIR": _script(folder, ".zshenv", _IN_ZSH, quote(zshenv)).parent,
        }
    added = {name: str(path) for name, path in hooks.items()} | {"STREAMWARD_PID": str(os.getpid())}
    steps = [_undoing(name, value, environ.get(name)) for name, value in {**changed, **added}.items()]
    return added | {_RESTORE: "; ".join([*steps, f"unset {_RESTORE}"])}


def _undoing(name: str, value: str, old: str | None) -> str:
    """Returns a command that restores a variable, unless the agent or a profile has since given it another value."""
    undo = f"unset {name}" if old is None else f"export {name}={quote(old)}"
    return f'[ "${{{name}-}}" != {quote(value)} ] || {undo}'


def _as_bash_expands(path: str) -> str:
    """Returns the shell word for a value of BASH_ENV, in which bash expands variables and a leading tilde."""
    return path and '"' + re.sub("^~/", "$HOME/", path).replace('"', '\\"') + '"'


def _script(folder: Path, name: str, restoring: str, replaced: str) -> Path:
    """Writes a start-up script that then runs the user's own, if any. `replaced` is the shell word for that file."""
    lines = [restoring, *([f"if [ -r {replaced} ]; then . {replaced}; fi"] if replaced else []), ""]
    content = os.fsencode("\n".join(lines))
    (place := folder / f"shell-{fingerprint(content)}").mkdir(mode=0o700, parents=True, exist_ok=True)
    return write_once(place / name, content)
