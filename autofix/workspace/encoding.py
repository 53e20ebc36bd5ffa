"""Turn a source file's bytes into text, and edited text back, losing no byte."""

from __future__ import annotations

import codecs
import tokenize
from dataclasses import dataclass

from autofix.workspace.errors import WorkspaceError

# Python imports a UTF-8 file that has stray bytes in a comment. Parsers reject the surrogates that
# usually stand for such bytes, so private-use characters stand in for them instead.
_TO_STAND_INS = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_FROM_STAND_INS = {stand_in: surrogate for surrogate, stand_in in _TO_STAND_INS.items()}


@dataclass(frozen=True)
class DecodedFile:
    """A file as it was read. `text` has no BOM, and its line endings are untouched."""

    content: bytes
    text: str
    encoding: str
    has_stray_bytes: bool = False

    def require_round_trip(self) -> None:
        """Refuse a file that would change merely by being saved again."""
        if self.encode(self.text) != self.content:
            raise WorkspaceError(
                f"its bytes would change if it were saved again as {self.encoding}; "
                "convert it to UTF-8 first"
            )

    def encode(self, text: str) -> bytes:
        """The bytes of `text`, saved the way this file was."""
        try:
            if self.has_stray_bytes:
                content = text.translate(_FROM_STAND_INS).encode(self.encoding, "surrogateescape")
            else:
                content = text.encode(self.encoding)
        except UnicodeError as error:
            raise WorkspaceError(f"the text cannot be saved as {self.encoding}: {error}") from error
        # An edit could push the encoding declaration off the first two lines.
        if content != self.content and decode(content).text != text:
            raise WorkspaceError(f"the text would not read back the same from {self.encoding}")
        return content


class EditorText(DecodedFile):
    """Text that an editor has decoded and will save, so its `# coding:` line is not applied."""

    def __init__(self, text: str) -> None:
        super().__init__(self.encode(text), text, "utf-8")

    def encode(self, text: str) -> bytes:
        return text.encode(errors="surrogatepass")


def decode(content: bytes) -> DecodedFile:
    """Read `content` as Python would."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise WorkspaceError("it is saved as UTF-16, which Python cannot run; convert it to UTF-8")
    encoding = _declared_encoding(content)
    try:
        return DecodedFile(content, content.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        if encoding in ("utf-8", "utf-8-sig"):
            text = content.decode(encoding, "surrogateescape")
            if _has_stray_bytes_only_in_comments(text):
                return DecodedFile(
                    content, text.translate(_TO_STAND_INS), encoding, has_stray_bytes=True
                )
        line = error.object.count(b"\n", 0, error.start) + 1
        raise WorkspaceError(
            f"byte 0x{error.object[error.start]:02x} on line {line} is not valid "
            f"{encoding.removesuffix('-sig')}; name the file's encoding in a `# coding:` comment"
        ) from error
    except (LookupError, UnicodeError) as error:
        raise WorkspaceError(f"it cannot be read as {encoding}, which it declares") from error


def _declared_encoding(content: bytes) -> str:
    bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    head = b"\n".join(content[len(bom) :].split(b"\n", 2)[:2])
    # Unlike the compiler, tokenize gives up on a header that is not UTF-8: show it only the ASCII.
    lines = iter((bom + head.decode("ascii", "replace").encode()).splitlines(keepends=True))
    try:
        return tokenize.detect_encoding(lambda: next(lines, b""))[0]
    except SyntaxError as error:
        raise WorkspaceError(f"its encoding declaration is wrong ({error.msg})") from error
    except LookupError as error:  # from Python 3.14 on, for a codec that is not for text
        name = str(error).partition(" ")[0].strip("'")
        raise WorkspaceError(f"it cannot be read as {name}, which it declares") from error


def _has_stray_bytes_only_in_comments(text: str) -> bool:
    from autofix.syntax.dialects.lexing import TokenKind, tokens

    code = "".join(token.text for token in tokens(text) if token.kind is not TokenKind.COMMENT)
    return _TO_STAND_INS.keys().isdisjoint(map(ord, code))
