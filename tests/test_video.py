"""From video files to crops, and crops in records."""

import cv2
import numpy as np
import pytest

from serjax.core.errors import InputError
from serjax.core.pictures import FACE_SHAPE, LIP_SHAPE
from serjax.media.alignment import Square
from serjax.media.audio import read_audio, resample
from serjax.media.crops import Cropper, decoded
from serjax.media.frames import Frames
from serjax.media.video import Footage, open_video
from serjax.preparation.prepare import prepare
from serjax.records.schema import quantize
from serjax.systems.cropping import load_detector, make_cropper
from tests.recipes import utterance
from tests.sounds import save
from tests.videos import plain, read_pictures, write_video


def levels(footage, rate):
    with open_video(footage) as video:
        shown = [[x[16:, 16:].mean()] * ticks for x, _, (ticks,) in video.pictures([rate])]
    return np.round(np.concatenate(shown) / 10).tolist()


def test_pictures_are_taken_by_their_time_stamps(tmp_path):
    times = [0, 0.1, 0.2, 0.9, 1.0, 1.05, 1.6, 1.96]
    path = write_video(tmp_path / "a.mp4", [plain(10 * n) for n in range(8)], times=times)
    assert levels(Footage(path), 2)[:4] == [0, 2, 4, 5]
    assert levels(Footage(path, 0.95, 1.9), 4) == [3, 5, 5, 6]


def test_a_span_far_into_a_video_starts_at_its_own_frame(tmp_path):
    path = write_video(tmp_path / "a.mkv", [plain(10 * (n % 25)) for n in range(100)])
    assert levels(Footage(path, 2.52, 2.72), 25) == [13, 14, 15, 16, 17]
    assert len(levels(Footage(path), 3)) == 12


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phones_rotation_is_undone(tmp_path, rotation):
    upright = plain(0, 48, 32)
    stored = np.rot90(upright, -rotation // 90)
    with open_video(Footage(write_video(tmp_path / "a.mp4", [stored], rotation=rotation))) as video:
        [(picture, *_)] = video.pictures([3])
    assert np.abs(picture.astype(int) - upright).mean() < 2


def test_a_truncated_video_is_named(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(50, 32, 32, 3), dtype=np.uint8)
    path = write_video(tmp_path / "a.mp4", noise)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match=r"a\.mp4.*truncated"):
        levels(Footage(path), 3)


@pytest.mark.parametrize("side", [40, 60j, 300 * np.exp(0.5j)])
def test_a_cut_shows_the_places_that_it_locates(side):
    ramps = np.dstack([*np.meshgrid(np.arange(500) + 0.5, np.arange(500) + 0.5)]).astype("f")
    square, centres = Square(260 + 240j, side), np.arange(50) + 0.5
    cut = square.cut(ramps, 50)
    wanted = square.locate(centres + 1j * centres[:, None], 50)
    np.testing.assert_allclose(cut[..., 0] + 1j * cut[..., 1], wanted, atol=0.15)


def test_frames_are_read_no_further_than_asked():
    source = iter(range(10))
    frames = Frames(source, rate=2)
    assert frames.between(0, 1.2) == [0, 1, 2]
    assert frames.between(1, 2) == [2, 3]
    assert next(source) == 4
    assert not frames.lasts(9)


def test_ready_crops_are_stored_with_their_gaps_and_a_take_is_one_example(tmp_path):
    take = tmp_path / "corpus" / "ann" / "sad" / "one"
    pictures = [plain((200, 40, 90))] * 25 + [np.zeros((32, 32, 3), np.uint8)] * 25
    write_video(take.with_suffix(".mp4"), pictures)
    save(take.with_suffix(".wav"), utterance("sad", seconds=2))
    write_video(take.with_name("mute.mp4"), [plain(90)] * 3, rate=3)
    write_video(take.with_name("wide.mp4"), [plain(90, 32, 64)], sound=utterance("sad"))
    summary = prepare("folder", tmp_path / "corpus", tmp_path / "records")
    records, text = summary.records, summary.describe()
    faces, lips = records.reels["faces"], records.reels["lips"]
    assert records.lengths.tolist() == [0, 32_000, 8_000]
    assert (faces.frames.tolist(), faces.found.tolist()) == ([3, 6, 0], [3, 3, 0])
    assert (lips.frames.tolist(), lips.found.tolist()) == ([0, 50, 0], [0, 25, 0])
    stored = faces.pictures(1, np.array([0, 4, 9]))
    np.testing.assert_allclose(stored[0, 112, 112], (200, 40, 90), atol=4)
    assert not stored[1:].any()
    assert "wide.mp4: is not a ready face crop" in text
    assert "mute.mp4: has no audio track" in text


def test_faces_leave_the_sounds_fingerprint_alone(tmp_path):
    write_video(tmp_path / "c/ann/sad/a.mp4", [plain(90)] * 12, sound=utterance("sad"))
    with_faces = prepare("folder", tmp_path / "c", tmp_path / "records").records
    assert with_faces.has("faces").all()
    without = prepare("folder", tmp_path / "c", tmp_path / "records", faces="none").records
    assert not without.reels
    assert without.fingerprint == with_faces.fingerprint


@pytest.mark.parametrize("channels", [1, 2])
def test_a_long_sound_is_resampled_in_blocks_to_the_same_samples(tmp_path, channels):
    sound = np.float32(np.random.default_rng(0).normal(0, 0.1, (channels, 40 * 48_000)))
    sound += sound.mean(axis=0)
    save(tmp_path / "c/ann/sad/a.wav", sound, 48_000)
    whole = resample(read_audio(tmp_path / "c/ann/sad/a.wav")[0].mean(axis=0), 48_000, 16_000)
    records = prepare("folder", tmp_path / "c", tmp_path / "records").records
    wanted = quantize(whole[None]).samples[:, 0].astype(int)
    assert np.abs(quantize(records.audio(0)).samples[:, 0] - wanted).max() <= channels - 1


def test_a_manifests_video_is_cut_as_its_sound_is(tmp_path):
    write_video(tmp_path / "a.mp4", [plain(40 * n) for n in range(6)], rate=3)
    save(tmp_path / "a.wav", utterance("sad", seconds=2))
    (tmp_path / "m.csv").write_text("path,video,label,speaker,start,end\na.wav,a.mp4,sad,ann,1,2\n")
    reel = prepare("manifest", tmp_path / "m.csv", tmp_path / "records").records.reels["faces"]
    np.testing.assert_allclose(
        reel.pictures(0, np.arange(3))[:, 99, 99, 0], [120, 160, 200], atol=4
    )


def test_iemocaps_wearer_of_the_markers_is_on_the_left(tmp_path):
    dialog, session = "Ses01M_impro01", tmp_path / "IEMOCAP" / "Session1"
    picture = np.hstack([plain(60, 120, 90), plain(180, 120, 90)])
    picture[40:48] = 0
    write_video(session / f"dialog/avi/DivX/{dialog}.avi", [picture] * 50)
    table = session / f"dialog/EmoEvaluation/{dialog}.txt"
    table.parent.mkdir()
    table.write_text("".join(f"[0.5 - 1.5]\t{dialog}_{x}000\tsad\t[1, 1, 1]\n" for x in "FM"))
    for seed, letter in enumerate("FM"):
        save(session / f"sentences/wav/{dialog}/{dialog}_{letter}000.wav", utterance("sad", seed))
    records = prepare("iemocap", session.parent, tmp_path / "records", faces="crops").records
    seen = [records.reels["faces"].pictures(row, np.arange(1))[0, 150, 112, 0] for row in (0, 1)]
    assert records.speakers.tolist() == ["Ses01F", "Ses01M"]
    np.testing.assert_allclose(seen, [180, 60], atol=4)


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_a_bad_detector_is_named(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.onnx: is not a YuNet"):
        load_detector(str(tmp_path / "bad.onnx"))


@pytest.fixture(scope="module")
def detector(real_data):
    return load_detector(str(real_data / "weights/yunet_n_dynamic.onnx"))


@pytest.fixture(scope="module")
def talkers(real_data):
    return [read_pictures(real_data / f"samples/{x}.mpg", 25) for x in ("bbaf2n", "brbk7n")]


def faces_in(path, detector):
    crops = list(Cropper("detect", lambda: detector)(Footage(path), 5, lips=False))
    return np.float32([decoded(crop.jpeg, FACE_SHAPE) for crop in crops]), crops[-1].crowd


def test_a_tilted_and_enlarged_face_gives_the_same_crop(tmp_path, detector, talkers):
    turn = cv2.getRotationMatrix2D((120, 110), 20, 2.6)
    turn[:, 2] += 200
    tilted = [cv2.warpAffine(picture, turn, (960, 720)) for picture in talkers[0]]
    videos = {"plain": talkers[0], "tilted": tilted, "other": talkers[1]}
    first, second, other = (
        faces_in(write_video(tmp_path / f"{name}.mp4", x), detector)[0]
        for name, x in videos.items()
    )
    assert np.abs(first - second).mean() < 0.35 * np.abs(first - other).mean()


def test_of_two_faces_the_larger_is_kept_even_while_it_is_hidden(tmp_path, detector, talkers):
    small = [cv2.resize(x, None, fx=0.5, fy=0.5) for x in talkers[1]]
    both = [np.hstack([a, np.vstack([b, b * 0])]) for a, b in zip(talkers[0], small, strict=True)]
    hidden = [x * (np.arange(540) >= 360)[:, None] for x in both]
    found, crowd = faces_in(write_video(tmp_path / "a.mp4", both + hidden * 2 + both), detector)
    alone = faces_in(write_video(tmp_path / "b.mp4", talkers[0]), detector)[0]
    assert crowd == 2
    assert not found[5:15].any()
    assert np.abs(found[[2, 18]] - alone[[2, 3]]).mean() < 12


def test_real_videos_have_a_face_and_lips_throughout(real_data, tmp_path):
    rows = [f"{real_data}/samples/{x},sad,{x}" for x in ("lbax4n.mpg", "1001_DFA_ANG_XX.flv")]
    write_video(tmp_path / "wall.mp4", [plain(90, 96, 128)] * 12, sound=utterance("sad"))
    (tmp_path / "m.csv").write_text("\n".join(["path,label,speaker", *rows, "wall.mp4,sad,x"]))
    yunet = str(real_data / "weights/yunet_n_dynamic.onnx")
    summary = prepare("manifest", tmp_path / "m.csv", tmp_path / "records", detector=yunet)
    assert summary.records.reels["faces"].found.tolist() == [9, 7, 0]
    assert summary.records.reels["lips"].found[0] == 75
    assert "wall.mp4: shows no face" in summary.describe()
    # The mouth is what moves, so the crop's middle should change more than its sides.
    change = summary.records.reels["lips"].pictures(0, np.arange(75)).std(axis=0)
    assert change.shape == LIP_SHAPE
    assert change[40:80, 36:76].mean() > 1.5 * change[:20].mean()


def test_one_who_comes_in_later_is_counted_and_never_takes_over(tmp_path, detector, talkers):
    first, second = (np.array(x) for x in talkers)
    scenes = [(first, 0 * second), (first, second), (0 * first, second), (0 * first, second)]
    pictures = [x for pair in scenes for x in np.concatenate(pair, axis=2)]
    found, crowd = faces_in(write_video(tmp_path / "a.mp4", pictures), detector)
    assert (crowd, found.any(axis=(1, 2, 3)).tolist()) == (2, [True] * 10 + [False] * 10)


@pytest.mark.parametrize("start", [0.2, 1.0, 1.4, 2.4])
def test_a_span_of_an_mpeg_file_starts_at_its_own_frame(real_data, start):
    path, first = real_data / "samples/bbaf2n.mpg", round(25 * start)
    with open_video(Footage(path, start, start + 0.2)) as video:
        pictures = [picture for picture, *_ in video.pictures([25])]
    np.testing.assert_array_equal(pictures, read_pictures(path)[first : first + 5])


def test_an_unknown_way_to_get_faces_is_refused():
    with pytest.raises(InputError, match="Did you mean 'crops'"):
        make_cropper("crop")
