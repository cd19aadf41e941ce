"""Cutting long audio, and joining it again."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from serjax.core.pieces import crossfade, cut, join_pieces, pad_to_bucket, piece_edges


@given(st.integers(1, 700), st.integers(1, 300))
def test_a_stream_is_cut_as_the_whole_is_and_joins_again(samples, block):
    audio = np.arange(samples, dtype=np.float32)
    pieces = list(cut(np.split(audio, range(block, samples, block)), 100, overlap=10))
    assert [piece[0] for piece in pieces] == piece_edges(samples, 100)[:-1].tolist()
    assert all(min(samples, 50) <= len(piece) <= 110 for piece in pieces)
    np.testing.assert_array_equal(np.concatenate(list(crossfade(pieces, 10))), audio)


def test_a_seam_has_no_jump():
    joined = np.concatenate(list(crossfade([np.zeros(300), np.ones(300)], 100)))
    assert (joined[0], joined[-1], len(joined)) == (0, 1, 500)
    assert np.abs(np.diff(joined)).max() < 0.02


def test_any_length_pads_to_one_of_nine():
    padded = [pad_to_bucket(np.ones(samples), 1000) for samples in range(1, 1001)]
    assert [each.sum() for each in padded] == list(range(1, 1001))
    assert len({len(each) for each in padded}) == 9


def test_a_clip_scores_the_mean_of_its_pieces():
    scores = np.array([[1.0, 0], [0, 1], [0.25, 0.75]])
    assert join_pieces(scores, np.array([4, 4, 7])).tolist() == [[0.5, 0.5], [0.25, 0.75]]
