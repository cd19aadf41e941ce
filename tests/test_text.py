"""Tokens, vector files and the lexicon."""

import gzip
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serjax import InputError
from serjax.text.lexicon import UNKNOWN, Lexicon
from serjax.text.tokens import tokenize
from serjax.text.vectors import load_vectors

WORDS = ["the", "Café", "!", "42", "café"]
TABLE = np.arange(15, dtype=np.float32).reshape(5, 3) / 4 - 1
LINES = [f"{word} {' '.join(map(str, row))}" for word, row in zip(WORDS, TABLE, strict=True)]
GLOVE = "\n".join([*LINES, ""]).encode()
BINARY = b"5 3\n" + b"".join(
    word.encode() + b" " + row.tobytes() + b"\n" for word, row in zip(WORDS, TABLE, strict=True)
)
FORMS = {
    "glove": GLOVE,
    "gzipped": gzip.compress(GLOVE),
    "word2vec": b"5 3\n" + GLOVE,
    "fasttext": b"5 3\n" + GLOVE.replace(b"\n", b" \n"),
    "windows": b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n") + b"\r\n",
    "binary": BINARY,
    "binary with no line ends": b"5 3\n" + BINARY[4:].replace(b"\n", b""),
    "gzipped binary": gzip.compress(BINARY),
}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("I can\u2019t, it\x92s OK?!", "i ca n't , it 's ok ? !"),
        ("Well\u2026 'quoted' re-do", "well ... quoted re - do"),
        ("WE'RE  Cafe\u0301s\t\u041c\u0438\u0440", "we 're caf\xe9s \u043c\u0438\u0440"),
        ("मैं खुश हूँ!", "मैं खुश हूँ !"),
        ("  ", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.text())
def test_no_token_is_empty_or_holds_a_space(text):
    assert all(token.split() == [token] for token in tokenize(text))


def test_endless_text_is_refused_by_name():
    with pytest.raises(InputError, match=r"a\.wav: has 3000 words"):
        tokenize("so " * 3000, "a.wav")


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_vectors(tmp_path, form):
    (tmp_path / "v").write_bytes(FORMS[form])
    vectors = load_vectors(str(tmp_path / "v"))
    assert vectors.words == ["the", "café", "!", "42"]
    np.testing.assert_array_equal(vectors.table, TABLE[:4])


def test_later_loads_are_mapped_and_a_changed_file_is_read_again(tmp_path, capsys):
    (path := tmp_path / "v").write_bytes(GLOVE)
    load_vectors(str(path))
    capsys.readouterr()
    assert isinstance(load_vectors(str(path)).table, np.memmap)
    assert not capsys.readouterr().err
    path.write_bytes(b"other 1 2\n")
    assert load_vectors(str(path)).words == ["other"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no word vectors"),
        (GLOVE + b"odd 1 2\n", "line 6: expected a word and 3 numbers"),
        (b"a,1,2\n", "line 1: expected a word and its numbers"),
        (b"a 1 nan\n", "'a' is not finite"),
        (gzip.compress(GLOVE)[:-12], "cut short"),
        (BINARY[:-6], "4 of 5 words"),
        (b"9 3\n" + GLOVE, "5 of 9 words"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS stub"),
    ],
)
def test_bad_files_are_named(tmp_path, content, cause):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"v\.txt.*{cause}"):
        load_vectors(str(tmp_path / "v.txt"))


def test_a_name_goes_to_gensim(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(InputError, match="needs gensim"):
        load_vectors("glove-tiny-3")
    known = {"glove-tiny-3": types.SimpleNamespace(index_to_key=WORDS, vectors=TABLE)}
    downloader = types.SimpleNamespace(load=known.get)
    monkeypatch.setitem(sys.modules, "gensim", types.SimpleNamespace(downloader=downloader))
    monkeypatch.setitem(sys.modules, "gensim.downloader", downloader)
    np.testing.assert_array_equal(load_vectors("glove-tiny-3").table, TABLE[:4])


def test_the_lexicon_keeps_the_corpus_and_the_commonest_others(tmp_path):
    (tmp_path / "v").write_bytes(GLOVE)
    texts = [["42", "oh", "once"], ["oh", "!"]]
    gathered = Lexicon.gather(load_vectors(str(tmp_path / "v")), texts, others=1, learned=9)
    lexicon = Lexicon.from_arrays(gathered.arrays())
    numbers = lexicon.number("The 42! Oh once café")
    assert (numbers == UNKNOWN).tolist() == [False] * 4 + [True] * 2
    np.testing.assert_array_equal(lexicon.vectors[numbers], [*TABLE[[0, 3, 2]], *np.zeros((3, 3))])
