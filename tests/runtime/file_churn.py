"""`file_churn.py SEED [PAUSE]`: changes the files around it at random, and prints what it meets."""

import hashlib
import mmap
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

NAMES = ["last.pt", "log.txt", "out", "out/best.ckpt", "out/deep", "out/deep/a.h5", "link", "new"]
NEIGHBOUR = "other-job"
"""A folder that another process writes to meanwhile."""


def overwrite_in_place(path, data):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = data[:1]


def keep_the_time(path, data):
    before = os.stat(path)
    descriptor = os.open(path, os.O_WRONLY)
    os.write(descriptor, data[:1])
    os.close(descriptor)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def write_through_folder(path, data):
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    name = os.path.basename(path)
    os.write(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644, dir_fd=folder), data)


def write_in_child(path, data):
    with open(path, "wb") as file:
        child = subprocess.Popen(["sh", "-c", f"read _; echo {data.hex()}"], stdin=-1, stdout=file)
    child.communicate()


ON_ONE = [
    lambda path, data: Path(path).write_bytes(data),
    lambda path, data: os.truncate(path, 2),
    lambda path, data: os.remove(path),
    lambda path, data: shutil.rmtree(path),
    lambda path, data: os.mkdir(path),
    lambda path, data: os.rmdir(path),
    *(overwrite_in_place, keep_the_time, append, write_through_folder, write_in_child),
]
ON_TWO = [os.replace, os.link, os.symlink, shutil.copyfile]


def contents():
    """All below the current folder: links by their targets, files by their bytes and modes."""
    found = {}
    for top, folders, files in os.walk("."):
        folders[:] = set(folders) - {NEIGHBOUR}
        for path in (Path(top, name) for name in folders + files):
            is_file = path.is_file() and not path.is_symlink()
            kept = (path.read_bytes(), path.stat().st_mode) if is_file else None
            found[path.as_posix()] = os.readlink(path) if path.is_symlink() else kept
    return dict(sorted(found.items()))


if __name__ == "__main__":
    draw = random.Random(int(sys.argv[1]))
    for _ in range(40):
        one, other = draw.sample(NAMES, 2)
        action = draw.choice(ON_ONE + ON_TWO)
        try:
            action(one, other if action in ON_TWO else draw.randbytes(8))
            outcome = "done"
        except (OSError, ValueError) as error:
            outcome = type(error).__name__
        print("churn", outcome, hashlib.md5(repr(contents()).encode()).hexdigest(), flush=True)
        time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)
