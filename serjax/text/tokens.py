"""Splits text as GloVe's vocabulary is split."""

import re
import unicodedata

from serjax.core.errors import InputError

MARKS = ("!", "?", ".", ",", "...", "-")  # they say much about emotion, so they are tokens
FIRST_WORD = 1 + len(MARKS)  # in a lexicon, after the unknown word and the marks
MOST_TOKENS = 2048  # over ten minutes of fast speech

# The last two are a curly apostrophe and a dash of Windows-1252 that were read as Latin-1.
_PLAIN = str.maketrans("\u2019\u2018\u02bc`\u00b4\u2013\u2014\x92\x97", "'''''--'-")
# Many scripts write vowels as combining marks, which `\w` leaves out.
_COMBINING = "".join(x for x in map(chr, range(0x2000)) if unicodedata.category(x)[0] == "M")
_WORD = rf"[^\W_](?:[^\W_]|[{_COMBINING}])*"
_TOKEN = re.compile(rf"{_WORD}(?=n't\b)|n't\b|(?<=\w)'(?:s|m|d|re|ve|ll)\b|{_WORD}|\.\.\.|[!?.,-]")


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text.translate(_PLAIN)).lower()


def tokenize(text: str, name: str = "the text") -> list[str]:
    """`Don't!` gives `do`, `n't` and `!`."""
    tokens = _TOKEN.findall(plain(text))
    if len(tokens) > MOST_TOKENS:
        raise InputError(f"{name}: has {len(tokens)} words and marks; {MOST_TOKENS} is the most")
    return tokens
