import pytest

from serjax.core.errors import InputError
from serjax.corpora import list_corpus


def listed(kind, folder, names, pattern=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return list_corpus(kind, folder, pattern)


def facts(listing):
    return [(clip.speaker, clip.label, clip.text, clip.sex) for clip, *_ in listing.takes]


def test_ravdess_names(tmp_path):
    names = ["deep/Actor_12/03-01-06-01-02-01-12.WAV", "03-01-02-02-01-02-01.flac"]
    listing = listed("ravdess", tmp_path, names)
    assert facts(listing) == [
        ("01", "calm", "Kids are talking by the door.", "male"),
        ("12", "fearful", "Dogs are sitting by the door.", "female"),
    ]
    assert sorted(sum(listing.folds, ())) == [f"{actor:02}" for actor in range(1, 25)]
    assert listing.folds[0] == ("01", "11", "20", "21")


def test_a_ravdess_take_is_its_audio_before_its_videos(tmp_path):
    names = [f"{name}-01-06-01-02-01-12.{kind}" for name, kind in [("03", "wav"), ("01", "mp4")]]
    names.append("02-01-06-01-02-01-12.mp4")
    (take,) = listed("ravdess", tmp_path, names).takes
    assert [clip.path.name for clip in take] == names


def test_song_and_strays_are_skipped_with_reasons(tmp_path):
    names = ["03-02-06-01-02-01-12.wav", "._03-01-06-01-02-01-12.wav", "a.wav", "README.txt"]
    listing = listed("ravdess", tmp_path, names)
    assert not listing.takes
    forks, song, stray = (skip.reason for skip in listing.skips)
    assert "resource fork" in forks
    assert "song" in song
    assert "not named like" in stray


def test_crema_d_prefers_its_lossless_audio(tmp_path):
    names = [f"{folder}/1001_DFA_ANG_XX.{kind}" for folder, kind in [("C", "wav"), ("B", "mp3")]]
    listing = listed("crema-d", tmp_path, [*names, "A/1001_DFA_ANG_XX.flv"])
    assert facts(listing) == [("1001", "angry", "Don't forget a jacket.", "")]
    assert [clip.path.suffix for clip in listing.takes[0]] == [".wav", ".mp3", ".flv"]


def test_emodb_initials_are_german(tmp_path):
    listing = listed("emodb", tmp_path, [f"wav/08a01{letter}a.wav" for letter in "AEFLNTW"])
    labels = ["fearful", "disgust", "happy", "bored", "neutral", "sad", "angry"]
    sentence = "Der Lappen liegt auf dem Eisschrank."
    assert facts(listing) == [("08", label, sentence, "female") for label in labels]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (None, "Zoë/very sad/take 1.wav"),
        (None, "Zoe\N{COMBINING DIAERESIS}/very sad/1.2.mp3"),
        ("{label}/{speaker}_*", "very sad/Zoë_take_1.wav"),
        ("{label}/{speaker}_*.wav", "very sad/Zoë_1.WAV"),
        ("**/{speaker}-{label}", "a/b/Zoë-very sad.flac"),
        ("{speaker}/{speaker}??{label}.*", "Zoë/Zoë01very sad.wav"),
    ],
)
def test_folder_patterns(tmp_path, pattern, name):
    assert facts(listed("folder", tmp_path, [name], pattern)) == [("Zoë", "very sad", "", "")]


def test_speakers_are_never_guessed(tmp_path):
    listing = listed("folder", tmp_path, ["sad/1.wav", "more/ann/sad/1.wav"])
    assert not listing.takes
    assert {skip.reason for skip in listing.skips} == {
        "does not match the pattern {speaker}/{label}/*"
    }
    with pytest.raises(InputError, match="never guessed"):
        list_corpus("folder", tmp_path, "{label}/*")


def test_a_folder_may_name_splits_that_share_no_speaker(tmp_path):
    pattern = "{split}/{speaker}/{label}/*"
    listing = listed("folder", tmp_path, ["dev/ann/sad/1.wav", "train/bo/sad/1.wav"], pattern)
    assert [clip.split for (clip,) in listing.takes] == ["validation", "train"]
    with pytest.raises(InputError, match=r"bo \(test, train\)"):
        listed("folder", tmp_path, ["test/bo/sad/2.wav"], pattern)


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    listed("folder", tmp_path / "elsewhere", ["sad/1.wav"])
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/ann").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "corpus")
    listing = list_corpus("folder", tmp_path / "corpus")
    assert (facts(listing), listing.skips) == ([("ann", "sad", "", "")], [])


@pytest.mark.parametrize(
    ("kind", "source", "pattern", "message"),
    [
        ("cremad", ".", None, "Did you mean 'crema-d'"),
        ("ravdess", "absent", None, "absent: no such file or folder"),
        ("ravdess", ".", "{speaker}/{label}/*", "applies to the kind 'folder'"),
        ("folder", ".", "{speakr}/{label}/*", "Did you mean 'speaker'"),
        ("manifest", ".", None, "directory"),
    ],
)
def test_slips_are_named(tmp_path, kind, source, pattern, message):
    with pytest.raises(InputError, match=message):
        list_corpus(kind, tmp_path / source, pattern)
