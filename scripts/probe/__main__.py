"""Rewrite the shipped tables."""

from .tables import FOLDER, generate

for name, text in generate().items():
    (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
    print(f"{name}: {len(text.splitlines()) - 2} entries")
