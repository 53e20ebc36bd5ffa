"""Print the findings in the pinned corpus, and the share of tensor writes that were decided.

python -m scripts.list_findings [--only TEXT] [--check-reuse]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from scripts.corpus import checkout, pins

AUTOFIX = str(Path(sys.executable).with_name("autofix"))


def report_of(tree: Path, *flags: str) -> dict[str, Any]:
    command = [AUTOFIX, "--dry-run", "--no-cache", "--format", "json", *flags, "."]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(f"autofix exited with {done.returncode} in {tree}: {done.stderr.strip()}")
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--only", default="", help="repositories whose name or group has this text")
    parser.add_argument("--check-reuse", action="store_true", help="compare with --no-reuse")
    options = parser.parse_args()
    if not (chosen := pins(options.only)):
        parser.error(f"no repository or group matches {options.only!r}")
    findings = decided = writes = differing = 0
    for pin in chosen:
        with checkout(pin) as tree:
            report = report_of(tree)
            if options.check_reuse and report != report_of(tree, "--no-reuse"):
                differing += 1
                print(f"{pin.repository}: the report differs with --no-reuse")
        own = report["decided"] + len(report["unexamined"])
        print(f"{pin.repository}: {report['decided']} of {own} writes decided", flush=True)
        for each in report["findings"]:
            fix = each["fix"]["safety"] if each["fix"] else "no"
            print(f"  {each['path']}:{each['line']} {each['rule']} ({fix} fix)")
        for each in report["skipped"]:
            print(f"  {each['path']} was skipped: {each['reason']}")
        findings += len(report["findings"])
        decided, writes = decided + report["decided"], writes + own
    print(f"{findings} findings; {decided} of {writes} writes decided")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
