#!/usr/bin/env python3
"""Press Tab in real shells, to test the completions of the gpurun on PATH.

With --installed, shells must find the scripts by themselves where they can.
"""

from __future__ import annotations

import json
import os
import pty
import select
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

# What is typed, and what Tab adds. "trainer" has a completion of its own.
CASES = [
    ("gpurun --min-f", "ree"),
    ("gpurun -x -m 6G --time-l", "imit"),
    ("gpurun --ids u", "uid"),
    ("gpurun --ids=u", "uid"),
    ("gpurun --log-format j", "son"),
    ("gpurun --report resu", "lts.json"),
    ("gpurun --report=resu", "lts.json"),
    ("gpurun --min-free traine", ""),
    ("gpurun docto", "r"),
    ("gpurun -- docto", ""),
    ("gpurun -- --min-f", ""),
    ("gpurun status --js", "on"),
    ("gpurun slurm epi", "log"),
    ("gpurun slurm epilog --dry", "-run"),
    ("gpurun completion z", "sh"),
    ("gpurun traine", "r"),
    ("gpurun ./scri", "pt.sh"),
    ("gpurun -m 6G traine", "r"),
    ("gpurun -xm 6G traine", "r"),
    ("gpurun -m6G traine", "r"),
    ("gpurun --ids=uuid -w -- traine", "r"),
    ("gpurun trainer --ep", "ochs"),
    ("gpurun trainer --min-f", ""),
    ("gpurun --ids=uuid --keep a:b -n 2 trainer --ep", "ochs"),
    ("gpurun -x -- trainer --epochs t", "en"),
    ("gpurun -m 6G cat resu", "lts.json"),
]

# What is typed before Tab, and the name of the job that the shell must then pass on.
JOB_CASES = [
    ("gpurun logs lr-", "lr-0.1"),
    ("gpurun logs -f lr-", "lr-0.1"),
    ("gpurun await lr-0.1 two", "two words"),
    (r"gpurun await two\ w", "two words"),
    ("gpurun await 'two w", "two words"),
    ('gpurun await "two w', "two words"),
    ("gpurun cancel sub", "sub$(touch pwned)`touch pwned`"),
    ('gpurun cancel "sub', "sub$(touch pwned)`touch pwned`"),
    ("gpurun requeue semi", "semi;touch pwned #"),
    ("gpurun history quo", "quo'te\"s\\n!x"),
    ("gpurun history 'quo", "quo'te\"s\\n!x"),
    ('gpurun history "quo', "quo'te\"s\\n!x"),
    ("gpurun promote glob", "glob*[a]{b,c}"),
    ("gpurun logs amp", "amp&ersand"),
    ("gpurun logs 'amp", "amp&ersand"),
    ("gpurun logs caf", "café"),
    ("gpurun logs lr=", "lr=0.2"),
    ("gpurun logs lr=0", "lr=0.2"),
    ("gpurun logs net:v", "net:vgg"),
    ("gpurun --after two", "two words"),
    ("gpurun --after lr=0", "lr=0.2"),
    ("gpurun -m 6G --after=two", "--after=two words"),
]

# Each set-up binds Ctrl-T to log the line and clear it, and then logs "ready".
BASH = r"""
_trainer() {
    [[ ${COMP_WORDS[0]} == trainer && $COMP_LINE != *gpurun* ]] || return
    if [[ ${COMP_WORDS[COMP_CWORD-1]} == --epochs ]]; then w=ten; else w=--epochs; fi
    COMPREPLY=($(compgen -W "$w" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -F _trainer trainer
bind -x '"\C-t": echo "$READLINE_LINE" >>log; READLINE_LINE='
"""
ZSH = r"""
_trainer() { _arguments '--epochs:count:(ten)' }
compdef _trainer trainer
log_line() { print -r -- $BUFFER >>log; BUFFER= }
zle -N log_line
bindkey -e
bindkey '^T' log_line
"""
FISH = r"""
complete -c trainer -f -l epochs -xa ten
bind \ct 'commandline >>log; commandline ""'
"""


def shells(installed: bool) -> dict[str, tuple[list[str], str]]:
    def load(line: str) -> str:
        return "" if installed else line

    bash = ["bash", "--norc", "--noprofile"]
    source = "source <(gpurun completion bash)\n"
    return {
        "bash": (bash, source + BASH),
        "bash with bash-completion": (bash, "source /usr/share/bash-completion/bash_completion\n" + load(source) + BASH),
        "zsh": (["zsh", "-f"], "autoload compinit; compinit -u -D\n" + load("source <(gpurun completion zsh)") + ZSH),
        "fish": (["fish"], load("gpurun completion fish | source") + FISH),
    }


def store_jobs(home: Path) -> None:
    history = home / ".local/state/gpurun/history"
    history.mkdir(parents=True)
    for i, (_, name) in enumerate(JOB_CASES):
        run = {"version": 1, "id": f"{i:08}", "name": name.removeprefix("--after=")}
        (history / f"20260101T000000.000000-{i:08}-0-0.json").write_text(json.dumps(run))


def complete(command: list[str], setup: str, home: Path) -> list[str]:
    """Return each case's line as it stands after Tab, and then each job case's last word."""
    store_jobs(home)
    (home / "bin").mkdir()
    for name, mode in ("bin/trainer", 0o755), ("script.sh", 0o755), ("results.json", 0o644), ("log", 0o644):
        (home / name).touch(mode)
    (home / "bin/last-word").touch(0o755)
    (home / "bin/last-word").write_text('#!/bin/sh\nfor word; do :; done\nprintf "%s\\n" "$word" >>log\n')
    (home / "setup").write_text(setup + "echo ready >>log\n")
    # Without this folder, fish starts a daemon to index the manual pages.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    gpurun = Path(shutil.which("gpurun") or sys.exit("gpurun is not on PATH"))
    env = {"HOME": str(home), "TERM": "dumb", "LANG": "C.UTF-8", "PATH": f"{home}/bin:{gpurun.parent.resolve()}:/usr/bin:/bin"}

    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(home)
        os.execvpe(command[0], command, env)
    screen = bytearray()

    def press(keys: str) -> str:
        before = (home / "log").read_text()
        os.write(terminal, keys.encode())
        deadline = time.monotonic() + 30
        while (log := (home / "log").read_text()) == before or not log.endswith("\n"):
            if time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not answer {keys!r}:\n{screen[-500:].decode(errors='replace')}")
            if select.select([terminal], [], [], 0.01)[0]:
                screen.extend(os.read(terminal, 65536))
        return log[len(before) :].strip()

    try:
        press("source ./setup\n")
        lines = [press(typed + "\t\x14") for typed, _ in CASES]
        # Ctrl-A goes to the start of the line, and the shell then runs it.
        return lines + [press(typed + "\t\x01last-word \n") for typed, _ in JOB_CASES]
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(terminal)


def main() -> int:
    failed = False
    for name, (command, setup) in shells("--installed" in sys.argv).items():
        with tempfile.TemporaryDirectory() as home:
            lines = complete(command, setup, Path(home))
            if (Path(home) / "pwned").exists():
                print(f"{name}: a job's name was run as a command")
                failed = True
        expected = [(typed, typed + added) for typed, added in CASES] + JOB_CASES
        for (typed, wanted), line in zip(expected, lines):
            if line != wanted:
                print(f"{name}: {typed!r} became {line!r}, not {wanted!r}")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
