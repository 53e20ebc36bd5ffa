"""`python -m scripts.manual` brings the generated parts of the manual up to date."""

from __future__ import annotations

from pathlib import Path

from scripts.manual import errors, picture, transcripts

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    (ROOT / "docs/errors.md").write_text(errors.page(ROOT / "golden"), "utf-8")
    (ROOT / "docs/report.svg").write_text(picture.of_report(ROOT / "examples"), "utf-8")
    for page in transcripts.pages_in(ROOT):
        page.write_text(transcripts.refreshed(page.read_text("utf-8"), ROOT), "utf-8")


if __name__ == "__main__":
    main()
