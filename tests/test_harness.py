import functools
import time

import numpy as np
import pytest

from benchmarks.harness import Contender, DisagreementError, agreement_db, race, report


def prepare_scaling(inputs, gain=1.0, pause=0.0, ballast_bytes=0):
    def call():
        time.sleep(pause)
        np.ones(ballast_bytes, np.uint8)
        return gain * inputs

    return call


def contender(tool, setting, **behaviour):
    return Contender(tool, setting, functools.partial(prepare_scaling, **behaviour))


def test_agreement_is_the_ratio_of_energies():
    reference = np.array([3.0, 4.0])
    assert agreement_db(1.01 * reference, reference) == pytest.approx(40)
    assert agreement_db(np.array([3.0, np.nan]), reference) == -np.inf
    assert agreement_db(reference[None], reference) == -np.inf


def test_a_peer_runs_at_its_fastest_correct_setting_with_its_own_memory():
    peers = [
        contender("peer", "slow", pause=0.6),
        contender("peer", "wrong", gain=1.1),
        contender("peer", "quick", ballast_bytes=100_000_000),
    ]
    ours = contender("serjax", "default", gain=1.001)
    outcome = race(np.ones(4), ours, peers, min_agreement_db=40, rounds=2)

    (peer,) = outcome.peers
    assert peer.contender.setting == "quick"
    assert len(peer.seconds) == len(outcome.ours.seconds) == 2
    assert outcome.ours.agreement_db == pytest.approx(60)
    assert peer.peak_bytes - outcome.ours.peak_bytes == pytest.approx(1e8, rel=0.2)
    text = report("Scaling", outcome, ["numpy"])
    assert f"numpy {np.__version__}" in text
    assert "peer, wrong: wrong, 20 dB" in text


def test_a_wrong_output_of_ours_fails_the_race():
    ours = contender("serjax", "default", gain=1.1)
    with pytest.raises(DisagreementError, match=r"20\.0 dB, short of 40 dB"):
        race(np.ones(4), ours, [contender("peer", "only")], min_agreement_db=40)
