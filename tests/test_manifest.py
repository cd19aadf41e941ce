import pytest

from serjax.core.errors import InputError
from serjax.corpora import list_corpus
from serjax.corpora.listing import Clip
from serjax.media.video import Footage

HEADER = "path,label,speaker,text,start\n"
ROWS = 'wav/a.wav,très triste,01,"Well, ""no""",1.5\nb.wav,NA,02,,\n'
SAME_TABLE = {
    "plain": HEADER + ROWS,
    "byte-order mark and CRLF": "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
    "title and empty rows": f"My corpus,,,,\n\n{HEADER},,,,\n{ROWS}\n,,,,\n",
    "case and spaces": f" Path , LABEL,Speaker,Text,start \n{ROWS.replace(',01,', ', 01 , ')}",
    "joined files": HEADER + ROWS.replace("1.5\n", f"1.5\n{HEADER}"),
    "semicolons, decimal commas and backslashes": (
        'sep=;\npath;label;speaker;text;start\nwav\\a.wav;très triste;01;"Well, ""no""";1,5\n'
        "b.wav;NA;02;;\n"
    ),
    "tabs, other columns and a short row": (
        '\tspeaker\tpath\tlabel\ttext\tstart\n0\t01\twav/a.wav\ttrès triste\tWell, "no"\t1.5\n'
        "1\t02\tb.wav\tNA\n"
    ),
    "JSON Lines": (
        '{"Path": "wav/a.wav", "label": "tre\\u0300s triste", "speaker": "01", "start": 1.5, '
        '"text": "Well, \\"no\\""}\n\n{"path": "b.wav", "label": "NA", "speaker": "02", '
        '"text": null, "start": NaN}\n'
    ),
}


def listed(folder, text, encoding="utf-8"):
    (folder / "table.csv").write_bytes(text.encode(encoding))
    return list_corpus("manifest", folder / "table.csv")


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_of_a_table_gives_the_same_clips(tmp_path, form):
    listing = listed(tmp_path, SAME_TABLE[form])
    assert listing.skips == []
    assert listing.takes == [
        [Clip(tmp_path / "wav/a.wav", "01", "très triste", 'Well, "no"', start=1.5)],
        [Clip(tmp_path / "b.wav", "02", "NA")],
    ]


def test_optional_columns(tmp_path):
    table = "path,video,label,speaker,sex,split,direction,end\n,/v/a.mp4,0,7,F,Dev,-30,2\n"
    (take,) = listed(tmp_path, table).takes
    expected = {"sex": "female", "split": "validation", "direction": -30, "end": 2}
    assert take == [
        Clip(
            tmp_path / "/v/a.mp4", "7", "0", **expected, video=Footage(tmp_path / "/v/a.mp4", end=2)
        )
    ]


def test_rows_without_a_speaker_or_label_are_skipped_by_line(tmp_path):
    listing = listed(tmp_path, f"Title\n{HEADER}{ROWS}c.wav,sad,,,\nd.wav,,03,,\n")
    assert len(listing.takes) == 2
    assert [(skip.name.split(", ")[-1], skip.reason) for skip in listing.skips] == [
        ("line 5 (c.wav)", "has no speaker"),
        ("line 6 (d.wav)", "has no label"),
    ]


def test_a_leaking_split_is_refused_by_name(tmp_path):
    table = "path,label,speaker,split\na,sad,ann,train\nb,sad,bo,train\nc,sad,ann,test\n"
    with pytest.raises(InputError, match=r"scores: ann \(test, train\)\."):
        listed(tmp_path, table)


def test_names_that_look_alike_are_pointed_out(tmp_path, capsys):
    listed(tmp_path, "path,label,speaker\na,sad,1\nb,Sad,01\n")
    notices = capsys.readouterr().err
    assert "'01' and '1' count as different speakers" in notices
    assert "'Sad' and 'sad' count as different labels" in notices


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "empty"),
        ("path,emotion,speaker\na,sad,1\n", r"no column named label \(found: path, emotion"),
        ('{"path": "a", "label": "sad"}\n', "no column named speaker"),
        ('{"path": "a", "label": "sad", "speaker": 1}\n{"path"', "line 2: expected one JSON"),
        ("path,label,speaker,Label\na,sad,1,calm\n", "appears twice"),
        (f"{HEADER}a,sad,1,Well, no,1\n", "line 2: has 6 cells"),
        (f'{HEADER}a,sad,1,"Well,1\nb,sad,1,,\n', "line 2: a quotation mark"),
        (f"{HEADER}{ROWS}a,sad,1,,1:30\n", "line 4: start is '1:30'"),
        ("path,label,speaker,split\na,sad,1,fold1\n", "line 2: the split is 'fold1'"),
        ("path,label,speaker,split\na,sad,1,test\nb,sad,2,\n", "line 3: the split is ''"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(tmp_path, table, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        listed(tmp_path, table)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_with_the_fix(tmp_path, encoding):
    with pytest.raises(InputError, match="save it as 'CSV UTF-8'"):
        listed(tmp_path, HEADER + ROWS, encoding)
