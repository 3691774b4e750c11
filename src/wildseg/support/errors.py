"""The one error that users are meant to read."""

import difflib
import unicodedata
from collections.abc import Iterable


class WildsegError(Exception):
    """Bad input or a missing resource. The message is one line that names the cause."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> WildsegError:
    """An error for a misspelt name that offers the nearest valid one."""
    by_folded = {each.casefold(): each for each in valid}
    nearest = difflib.get_close_matches(
        unicodedata.normalize("NFKC", name).casefold(), by_folded, n=1, cutoff=0
    )
    hint = f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return WildsegError(f"there is no {kind} {name!r}{hint}")


def reason(error: BaseException) -> str:
    """A library's error as one line, without the path that the caller already names."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.strip().splitlines()[0]
