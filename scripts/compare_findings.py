"""Print what changed in the findings between two versions of the tool, on the pinned corpus.

    python -m scripts.compare_findings OLD [NEW] [--only TEXT]

A version is a git revision of this repository. NEW is the working tree unless it is given.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from scripts.corpus import checkout, pins

ROOT = Path(__file__).resolve().parents[1]
Findings = Mapping[tuple[str, int, str], str]
"""Each finding's fix, by its file, line and rule."""


def install(revision: str | None, folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    wanted = str(ROOT)
    if revision:
        # pip takes neither HEAD nor an expression such as main~3.
        resolve = ["git", "-C", str(ROOT), "rev-parse", "--verify", f"{revision}^{{commit}}"]
        wanted = f"git+{ROOT.as_uri()}@{subprocess.check_output(resolve, text=True).strip()}"
    subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-q", wanted], check=True)
    return folder / "bin" / "autofix"


def findings(command: Path, tree: Path) -> Findings:
    arguments = [str(command), "--dry-run", "--no-cache", "--format", "json", "."]
    done = subprocess.run(arguments, cwd=tree, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        return {(".", 0, "crash"): done.stderr.strip()}
    report = json.loads(done.stdout)
    found = {(each["path"], 0, "skipped"): each["reason"] for each in report["skipped"]}
    for each in report["findings"]:
        fix = f"{each['fix']['safety']}: {each['fix']['summary']}" if each["fix"] else "no fix"
        found[each["path"], each["line"], each["rule"]] = fix
    return found


def differences(old: Findings, new: Findings) -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            for sign, side in (("-", old), ("+", new)):
                if key in side:
                    yield f"{sign} {key[0]}:{key[1]} {key[2]} ({side[key]})"


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--only", default="", help="repositories whose name or group has this text")
    options = parser.parse_args()
    changed = 0
    with tempfile.TemporaryDirectory() as scratch:
        commands = [
            install(options.old, Path(scratch, "old")),
            install(options.new, Path(scratch, "new")),
        ]
        for pin in pins(options.only):
            with checkout(pin) as tree:
                old, new = (findings(command, tree) for command in commands)
            lines = list(differences(old, new))
            changed += len(lines)
            print(f"{pin.repository}: {len(old)} -> {len(new)}", *lines, sep="\n  ", flush=True)
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main())
