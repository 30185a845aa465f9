"""Options as people type them."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw
from stridewise._cli import typed


@pytest.mark.parametrize(
    "text",
    [
        *(
            "480,640",
            "480, 640",
            " 480 640 ",
            "(480, 640)",
            "[480,640]",
            "480;640",
            "'480,640'",
            "480.0, 640.0",
        ),
        *(
            "640x480",
            "640X480",
            "640 x 480",
            "640\u00d7480",
            "640*480",
            "640x480px",
            "640px x 480px",
            "640 by 480",
            "640\u0445480",
            "\u202a640 x 480\u202c",
        ),
        *(
            "\uff16\uff14\uff10\uff58\uff14\uff18\uff10",
            "480,\u00a0640",
            "640x480 pixels",
            "+480,+640",
            "480,640,",
        ),
    ],
)
def test_sizes(text):
    assert typed.wholes("size", text).by_letter(["YX"], "YX") == {"Y": 480, "X": 640}


@pytest.mark.parametrize(
    "text", ["0.5", ".5", "0,5", "50%", "50 %", "1/2", "1 / 2", "\u00bd", "0.5x", "X0.5", "5E-1"]
)
def test_one_factor(text):
    assert typed.reals("scale", text).values == [0.5]


@pytest.mark.parametrize(
    "text", ["0.5,0.25", "0,5 0,25", "0,5;0,25", "50%,25%", "25x50%", "1/2,1/4", "0,25x0,5"]
)
def test_two_factors(text):
    assert typed.reals("scale", text).by_letter(["YX"], "YX") == {"Y": 0.5, "X": 0.25}


@pytest.mark.parametrize(
    "text", ["0.5", "0.5mm", "0,5 MM", "500um", "500 \u00b5m", "500\u03bcm", "500 Microns", "0.05cm", "5e5nm"]
)
def test_lengths(text):
    assert typed.reals("spacing", text, "millimeter").values == [0.5]


def test_a_last_unit_holds_for_all():
    assert typed.reals("voxel-size", "250x250x1000 nm", "micrometer").by_letter(["ZYX"], "")["Z"] == 1
    assert typed.reals("voxel-size", "2um,250nm,250nm", "micrometer").values == [2, 0.25, 0.25]


@pytest.mark.parametrize(
    "text", ["1,920", "1.920", "1 920", "10,000", "1,920x1,080", "1,920,1,080", "1'920", "1 920x1 080"]
)
def test_what_may_mark_thousands_is_refused(text):
    with pytest.raises(ValueError, match="may mark thousands"):
        typed.wholes("size", text)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("1,5", "write 1.5 or '1, 5'"),
        ("1,000", "one number or two"),
        ("0,5,0,5", "with a point"),
        ("1,000 2", "thousands"),
        *(
            (text, "numbers above 0")
            for text in ("", "x", "1:2", "1/0", "-1", "inf", "1e999", "2mm", "50%,2")
        ),
    ],
)
def test_unclear_factors_are_refused(text, hint):
    with pytest.raises(ValueError, match=hint):
        typed.reals("scale", text)


def test_through_the_command(command):
    np.save("a.npy", x := random_array((4, 12, 20), "uint8"))
    for options, shape in {
        "--size 10x3": (4, 3, 10),
        "--size 10x3x2": (2, 3, 10),
        "--size 10x": (4, 6, 10),
        "--size x3": (4, 3, 5),
        "--SIZE 50%": (2, 6, 10),
        "--scale 1/3": (1, 4, 6),
        "--scale 0.01": (1, 1, 1),
    }.items():
        command(f"resize a.npy b.npy --force {options}")
        assert_same_bits(np.load("b.npy"), sw.resize(x, shape))
    command("resize a.npy b.npy --force --size 5,7 --method Bilinear --no-antialias")
    assert_same_bits(np.load("b.npy"), sw.resize(x, (5, 7), axes=(1, 2), antialias=False))
    command("resize a.npy b.npy --force --scale 1,0.01,0.5 --like Torch --method NEAREST_EXACT")
    assert np.load("b.npy").shape == (4, 1, 10)
