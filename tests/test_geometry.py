"""Array geometry from presets, files and numbers."""

import numpy as np
import pytest

from serjax import InputError
from serjax.core.geometry import load_array, microphone_tracks

POSITIONS = [[-0.05, 0, 0], [0.05, 0.025, 0]]


def test_the_preset_has_the_papers_spacing():
    gaps = np.diff(load_array("linear15")[:, 0]) * 100
    np.testing.assert_allclose(gaps, [7, 6, 5, 4, 3, 2, 1, 1, 2, 3, 4, 5, 6, 7])


@pytest.mark.parametrize(
    "text",
    [
        "-0.05 0 0\n0.05 0.025 0",
        "\N{BYTE ORDER MARK}X,Y,Z\r\n-0.05,0,0\r\n,,\r\n0.05,0.025,0\r\n",
        "My array\nx;y;z\n-0,05;0;0\n0,05;0,025;0\n",
        "# metres\n\N{MINUS SIGN}5e-2, 0, 0  # left\n.05\t0.025\t0\n\n",
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "array.txt").write_bytes(text.encode())
    assert load_array(tmp_path / "array.txt").tolist() == POSITIONS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0\n1 0", "line 1: expected three numbers"),
        ("0 0 0\n50 0 0", "50 metres wide"),
        ("0 0 0\n0 0 0", "microphones 1 and 2 are at the same position"),
        ("y x z\n0 0 0\n1 0 0", "order x y z"),
        ("#REF!,0,0\n0,0,0\n1,0,0", "line 1: expected three numbers"),
        ("x,y,z", "has no lines"),
        ("0 0 0", "at least two"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "array.txt").write_text(text)
    with pytest.raises(InputError, match=f"array.txt.*{cause}"):
        load_array(tmp_path / "array.txt")


def test_a_misspelt_preset_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'linear15'"):
        load_array("linear16")


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("respeaker4", [-32, 0, 32, 0], [0, -32, 0, 32]),
        ("respeaker4-pi", [-40.5, 0, 40.5, 0], [0, 40.5, 0, -40.5]),
        ("respeaker4-xvf3800", [33, 33, -33, -33], [-33, 33, 33, -33]),
        ("respeaker6", [-23.2, -46.3, -23.2, 23.2, 46.3, 23.2], [40.1, 0, -40.1, -40.1, 0, 40.1]),
    ],
)
def test_devices_have_their_published_millimetres_in_channel_order(name, x, y):
    np.testing.assert_allclose(1000 * load_array(name).T, [x, y, [0] * len(x)], atol=0.1)


@pytest.mark.parametrize(
    ("spec", "tracks", "microphones"),
    [
        ("respeaker4", 6, (2, 3, 4, 5)),
        ("respeaker4-pi", 4, (1, 2, 3, 4)),
        ("respeaker4-xvf3800", 6, (3, 4, 5, 6)),
        ("respeaker6", 8, (1, 2, 3, 4, 5, 6)),
        ("respeaker4", 4, None),
        ("respeaker6", 6, None),
        ("respeaker4", 8, None),
        ("array.txt", 6, None),
        (np.array(POSITIONS), 6, None),
        (None, 6, None),
    ],
)
def test_only_a_devices_own_track_count_picks_its_microphones(spec, tracks, microphones):
    assert microphone_tracks(spec, tracks) == microphones


def test_changing_loaded_positions_leaves_the_preset_alone():
    load_array("respeaker4")[:] = 0
    assert load_array("respeaker4").any()
