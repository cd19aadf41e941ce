import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serjax.core.errors import InputError
from serjax.records.clips import audio_clips
from serjax.records.order import TrainingOrder, bucket_sizes, whole_clip_plans
from serjax.records.pipeline import batches
from tests.recipes import write_records
from tests.sounds import babble

SECONDS = [0.05, 0.3, 0.1, 0.12, 20, 0.2, 0.06, 0.5, 0.25, 0.07, 0.4, 0.11, 0.9]
LONG = 4
SIZES = np.array([2000, 8000])


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    clips = [(babble(seed, seconds), "ann", "sad") for seed, seconds in enumerate(SECONDS)]
    return write_records(tmp_path_factory.mktemp("order") / "records", clips)


def make_order(records, batch_size=4, seed=0):
    return TrainingOrder(audio_clips(records), np.arange(1, 13), SIZES, batch_size, seed)


@pytest.mark.parametrize("batch_size", [1, 5, 12, 32])
def test_each_epoch_has_each_example_once(records, batch_size):
    order, owners = make_order(records, batch_size), audio_clips(records).owners
    steps = -(-12 // batch_size)
    for epoch in range(3):
        plans = [order(epoch * steps + step) for step in range(steps)]
        assert sorted(owners[np.concatenate([p.clips for p in plans])]) == list(range(1, 13))
        assert {(p.rows, p.size) for p in plans} <= {(batch_size, 2000), (batch_size, 8000)}


def test_the_order_depends_on_the_seed_and_step_alone(records):
    def plans(order, steps):
        return {step: (order(step).clips.tolist(), order(step).starts.tolist()) for step in steps}

    forward = plans(make_order(records), range(30))
    assert plans(make_order(records), np.random.default_rng(0).permutation(30)) == forward
    assert plans(make_order(records, seed=1), range(30)) != forward
    assert [forward[step] for step in range(3)] != [forward[step] for step in range(3, 6)]


def test_batches_hold_the_planned_crops_labels_and_weights(records):
    clips, order = audio_clips(records), make_order(records, batch_size=5)
    labels, weights, steps = np.arange(13), np.arange(13) / 4, range(7, 67)
    crops = collections.defaultdict(set)
    for step, batch in zip(steps, batches(clips, order, steps, labels, weights), strict=True):
        plan = order(step)
        expected = np.zeros((5, plan.size), np.float32)
        for row, (clip, start) in enumerate(zip(plan.clips, plan.starts, strict=True)):
            example = clips.owners[clip]
            start += clips.lengths[:clip][clips.owners[:clip] == example].sum()
            crop = records.audio(example)[0, start : start + plan.size]
            assert len(crop) == batch.lengths[row] == min(records.lengths[example], 8000)
            assert (batch.labels[row], batch.weights[row]) == (example, example / 4)
            expected[row, : len(crop)] = crop
            crops[example].add(start / 16_000)
        np.testing.assert_array_equal(batch.values(), expected)
        assert (batch.weights[4], batch.lengths[4]) == (0, 0)
    assert crops[1] == {0}
    assert min(crops[LONG]) < 5 and max(crops[LONG]) > 15


def test_records_that_shrink_while_being_read_are_named(tmp_path):
    records = write_records(tmp_path / "records", [(babble(0), "ann", "sad")])
    clips = audio_clips(records)
    records.shard_paths[0].write_bytes(b"")
    with pytest.raises(InputError, match=r"tfrecord.*was cut short"):
        next(batches(clips, TrainingOrder(clips, np.arange(1), SIZES, 1, 0), range(1)))


@given(st.lists(st.integers(1, 10**5), min_size=1, max_size=200), st.integers(1, 8))
def test_scoring_plans_have_each_clip_once_and_whole_in_few_shapes(lengths, most):
    lengths = np.array(lengths)
    wanted = np.arange(0, len(lengths), 2)
    plans = whole_clip_plans(lengths, wanted, bucket_sizes(lengths, most), budget=200_000)
    assert sorted(np.concatenate([plan.clips for plan in plans])) == wanted.tolist()
    assert len({(plan.rows, plan.size) for plan in plans}) <= most
    for plan in plans:
        assert lengths[plan.clips].max() <= plan.size and not plan.starts.any()
        assert len(plan.clips) <= plan.rows <= 200_000 // plan.size


def test_buckets_fall_where_they_save_padding():
    assert bucket_sizes(np.array([100] * 50 + [99] * 5 + [1000] * 3), 4).tolist() == [100, 1000]
