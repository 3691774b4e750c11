"""The user's own words to guess from."""

import os
from collections.abc import Iterable
from pathlib import Path

from wildseg.datasets.label_files import read_lines
from wildseg.naming.guessing import checked_words
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike

Words = PathLike | Iterable[str]


def word_list(words: Words) -> tuple[str, ...]:
    """From a list, a string with commas, or a .txt file with a word or phrase on each line."""
    if isinstance(words, os.PathLike) or (isinstance(words, str) and words.lower().endswith(".txt")):
        words = read_lines(Path(words))
    elif isinstance(words, str):
        words = filter(str.strip, words.split(","))
    if not (checked := checked_words(list(words))):
        raise WildsegError("the list of words to guess from is empty")
    return checked
