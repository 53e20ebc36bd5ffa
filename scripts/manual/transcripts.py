"""Running the commands that the manual shows, so that what it prints under them is real.

A block follows a comment that names the folder which it runs in:

    <!-- run in examples/classifier -->
    ```console
    $ autofix --check train.py
    ```

The first such block of a page gets a copy of that folder. After `<!-- run on -->`, a block goes on
in the same copy. In a `pycon` block, each line after `>>> ` is a cell of one notebook.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_BLOCK = re.compile(
    r"(?P<head><!-- run (?:in (?P<folder>\S+)|on) -->\n```(?P<language>\w+)\n)(?P<body>.*?)^```$",
    re.DOTALL | re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def pages_in(root: Path) -> list[Path]:
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    return [each for each in pages if _BLOCK.search(each.read_text("utf-8"))]


def refreshed(page: str, root: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project").resolve()

        def run_block(block: re.Match[str]) -> str:
            if block["folder"]:
                shutil.rmtree(folder, ignore_errors=True)
                shutil.copytree(root / block["folder"], folder)
                (folder / "pyproject.toml").touch()
            run = _in_a_notebook if block["language"] == "pycon" else _in_a_shell
            transcript = run(block["body"].splitlines(), folder).replace(f"{folder}/", "")
            lines = (line.rstrip() for line in transcript.rstrip().splitlines())
            return block["head"] + "\n".join(lines) + "\n```"

        return _BLOCK.sub(run_block, page)


def _in_a_shell(lines: list[str], folder: Path) -> str:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "XDG_STATE_HOME": str(folder.parent)}
    transcript = ""
    for line in (each for each in lines if each.startswith("$ ")):
        done = subprocess.run(
            line.removeprefix("$ "),
            shell=True,
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        transcript += f"{line}\n{done.stdout}"
    return transcript


def _in_a_notebook(lines: list[str], folder: Path) -> str:
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=str(folder))
    printed: list[str] = []

    def note(message: dict[str, Any]) -> None:
        content = message["content"]
        if "ename" in content:
            printed.append(f"{content['ename']}: {content['evalue'].partition(':')[0]}: ...\n")
        printed.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

    try:
        for line in (each for each in lines if each.startswith(">>> ")):
            printed.append(line + "\n")
            client.execute_interactive(line.removeprefix(">>> "), timeout=120, output_hook=note)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    return _COLOUR.sub("", "".join(printed))
