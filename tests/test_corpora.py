import json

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
    assert facts(listing) == [("1001", "angry", "Don't forget a jacket.", "male")]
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


def write_iemocap(folder, dialog, turns):
    """`turns` maps each turn's suffix to its code. Returns the sound files' names."""
    session = folder / "IEMOCAP_full_release" / f"Session{dialog[4]}"
    labels = "".join(
        f"[3.1000 - 5.4500]\t{dialog}_{turn}\t{code}\t[2.0, 3.5, 3.0]\r\nC-E1:\tAnger;\t()\r\n\r\n"
        for turn, code in turns.items()
    )
    texts = "".join(f"{dialog}_{turn} [003.1000-005.4500]: Said {turn}.\r\n" for turn in turns)
    files = {
        f"EmoEvaluation/{dialog}.txt": "% [START_TIME - END_TIME] TURN_NAME EMOTION\r\n\r\n"
        + labels,
        f"EmoEvaluation/Categorical/{dialog}.txt": labels.replace("\tang\t", "\tsad\t"),
        f"transcriptions/{dialog}.txt": f"M: Uh-huh.\r\n{texts}",
        f"wav/{dialog}.wav": "",
    }
    for name, text in files.items():
        (session / "dialog" / name).parent.mkdir(parents=True, exist_ok=True)
        (session / "dialog" / name).write_bytes(text.encode())
    (session / f"dialog/EmoEvaluation/._{dialog}.txt").write_bytes(b"\x00\x05\x16\x07\xff")
    return [f"{session}/sentences/wav/{dialog}/{dialog}_{turn}.wav" for turn in turns]


def test_iemocap_has_four_classes_the_true_speakers_and_session_folds(tmp_path):
    names = write_iemocap(
        tmp_path, "Ses01F_impro05a", {"F000": "ang", "M000": "exc", "M001": "fru"}
    )
    names += write_iemocap(tmp_path, "Ses05M_script01_1b", {"F003": "hap", "M004": "sad"})[:1]
    listing = listed("iemocap", tmp_path, names)
    assert facts(listing) == [
        ("Ses01F", "angry", "Said F000.", "female"),
        ("Ses01M", "happy", "Said M000.", "male"),
        ("Ses05F", "happy", "Said F003.", "female"),
    ]
    assert listing.folds == (("Ses01F", "Ses01M"), ("Ses05F",))
    other_class, absent = listing.skips
    assert "'fru', not one of the four" in other_class.reason
    assert (absent.name, absent.reason) == (
        "Ses05M_script01_1b_M004",
        "has a label but no sound file",
    )


@pytest.mark.parametrize("table", ["label_consensus.json", "labels_concensus.json"])
def test_msp_face_has_five_classes_and_its_own_split(tmp_path, table):
    rows = [
        ("S", "7", "Male", "Validation"),
        ("D", "8", "Female", "Test"),
        ("C", "8", "Male", "Test"),
    ]
    fields = ("EmoClass_Major", "SpkrID", "Gender", "Split_Set")
    entries = [dict(zip(fields, row, strict=True)) for row in [*rows, ("A", "9", "Male", "Train")]]
    labels = {f"MSP-FACE_0001_000{n}.mp4": [entry] for n, entry in enumerate(entries)}
    (tmp_path / table).write_text(json.dumps(labels))
    names = [f"Segments/{name}" for name in list(labels)[:3]] + ["Audio/MSP-FACE_0001_0000.wav"]
    listing = listed("msp-face", tmp_path, names)
    assert facts(listing) == [("7", "sad", "", "male"), ("8", "disgust", "", "female")]
    assert [(x.path.suffix, x.split) for x, *_ in listing.takes] == [
        (".wav", "validation"),
        (".mp4", "test"),
    ]
    assert [skip.name[-8:] for skip in listing.skips] == ["0002.mp4", "001_0003"]

    (tmp_path / table).write_text('{"MSP-FACE_0001_0000.mp4": {}}')
    with pytest.raises(InputError, match=r"0000\.mp4 needs a list of one"):
        list_corpus("msp-face", tmp_path)


@pytest.mark.parametrize(("kind", "cause"), [("iemocap", "EmoEval"), ("msp-face", "consensus")])
def test_a_corpus_without_its_labels_says_where_they_belong(tmp_path, kind, cause):
    with pytest.raises(InputError, match=cause):
        listed(kind, tmp_path, ["Ses01F_impro01_M000.wav"])
