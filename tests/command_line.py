"""Runs the installed command as a user would, and holds the programs that it is run on."""

import json
import os
import select
import subprocess
import sysconfig
from pathlib import Path

COMMAND = str(Path(sysconfig.get_path("scripts"), "autofix"))
ERASE = b"\r\x1b[K"
BUG = b"""\
import torch

layer = torch.nn.Linear(3, 3)
x = torch.ones(2, 3)
h = torch.sigmoid(layer(x))
h[:, 0] = 0
h.sum().backward()
"""
FIXED = BUG.replace(b"h[:, 0]", b"h = h.clone()\nh[:, 0]")
PADDING = b"".join(b"setting_%d = None\n" % number for number in range(9))
SECOND_BUG = b"g = torch.tanh(layer(x))\ng += 1\ng.sum().backward()\n"
SECOND_FIXED = SECOND_BUG.replace(b"g += 1", b"g = g + 1")


def autofix(*arguments, **options):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, timeout=120, **options)
    assert b"Traceback" not in done.stderr
    assert b"autofix itself failed" not in done.stderr
    return done


def report(*arguments, **options):
    return json.loads(autofix("--dry-run", "--format", "json", *arguments, **options).stdout)


def git(*arguments, **options):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], **options)


def git_apply(patch, folder="."):
    git("apply", "--whitespace=nowarn", input=patch, cwd=folder)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def tree():
    """The files under the current folder, without the hidden ones."""
    paths = (path for path in Path().rglob("*") if path.is_file())
    return {p.as_posix(): p.read_bytes() for p in paths if not any(n[0] == "." for n in p.parts)}


def on_terminal(*arguments, answers=(), piped=None, **variables):
    """What a terminal shows. Each answer is typed, or called for its text, at the next question."""
    import pty  # Windows has none

    controller, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    name, waiting, output = os.ttyname(terminal), list(answers), b""
    with subprocess.Popen(
        [COMMAND, *arguments],
        stdin=terminal if piped is None else subprocess.PIPE,
        stdout=terminal,
        stderr=terminal,
        env=environment,
        start_new_session=True,
        preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)),  # makes it the controlling one
    ) as process:
        os.close(terminal)
        if piped is not None:
            process.stdin.write(piped)
            process.stdin.close()
        try:
            while select.select([controller], [], [], 60)[0] and (
                chunk := os.read(controller, 4096)
            ):
                output += chunk
                if output.count(b"[q]uit") > len(answers) - len(waiting):
                    answer = waiting.pop(0)
                    os.write(controller, answer() if callable(answer) else answer)
        except OSError:
            pass  # How Linux says that the other end has closed.
        finally:
            process.kill()
            os.close(controller)
    assert not waiting
    return output


def with_hook(code):
    """An environment in which Python runs `code` as it starts."""
    write({"../hook/sitecustomize.py": code.encode()})
    return os.environ | {"PYTHONPATH": os.path.abspath("../hook")}
