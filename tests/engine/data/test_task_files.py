"""Tasks in `.npz` files and in directories of images."""

import re
import struct
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from PIL import Image

from taskspace.data import limits
from taskspace.data.loading import load_task
from taskspace.errors import InputError
from tests.engine.synthetic_datasets import UnpicklingSentinel

RGB = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
GREY = RGB[..., 0]
PAIR = np.stack([RGB, RGB[::-1]])
PLANES = PAIR.transpose(0, 3, 1, 2)


@pytest.fixture
def save_npz(tmp_path):
    def save_npz(**arrays):
        np.savez_compressed(tmp_path / "t.npz", **arrays)
        return tmp_path / "t.npz"

    return save_npz


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (PAIR, PLANES / 255),
        (PLANES, PLANES / 255),
        (PAIR[..., 0], PLANES[:, :1] / 255),
        (PAIR[..., :1], PLANES[:, :1] / 255),
        (PAIR[:, :4, :4], PLANES[..., :4, :4] / 255),
        (PLANES[..., :4, :4], PLANES[..., :4, :4] / 255),
        (PAIR.astype(float), PLANES),
        (PAIR[:, 0, 0], PAIR[:, 0, 0]),
    ],
)
def test_npz_images_come_channels_first(save_npz, x, expected):
    task = load_task(save_npz(X=x, y=["dog", "cat"], unused=np.array([UnpicklingSentinel()])))
    np.testing.assert_allclose(task.x.double().numpy(), expected * 1.0, rtol=1e-7, strict=True)
    assert (task.classes, task.y.tolist()) == (("cat", "dog"), [1, 0])


@pytest.mark.parametrize(
    ("arrays", "byte_count", "cause"),
    [
        (
            {"x": PAIR, "y": np.array([UnpicklingSentinel(), UnpicklingSentinel()])},
            None,
            r"never unpickled; save y.astype",
        ),
        ({"x": PAIR, "labels": [0, 1]}, None, r"array 'y', and holds \['x', 'labels'\]"),
        ({"x": PAIR, "y": [0, 1, 2]}, None, "2 samples"),
        ({"x": [1, np.nan], "y": [0, 1]}, None, "sample 2 holds NaN"),
        ({"x": PAIR, "y": ["cat", "nan"]}, None, "the label is missing"),
        ({"x": PAIR, "y": ["cat", "Cat "]}, None, "'cat' is also spelled 'Cat '"),
        ({"x": PAIR, "y": [0, 1]}, -30, "not a valid"),
        ({"x": PAIR, "y": [0, 1]}, 0, "not a valid"),
    ],
)
def test_an_unusable_npz_is_refused(save_npz, arrays, byte_count, cause):
    path = save_npz(**arrays)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=f"t.npz: .*{cause}"):
        load_task(path)


def test_an_npz_is_refused_by_the_size_that_it_announces(tmp_path):
    with ZipFile(tmp_path / "t.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (1000, 10**9)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="exceed the limit"):
        load_task(tmp_path / "t.npz")


def test_an_npz_that_expands_past_the_limit_is_refused(save_npz, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TASK_BYTES", 5000)
    path = save_npz(x=np.zeros((2, 1000)), y=[0, 1])
    assert path.stat().st_size < 5000
    with pytest.raises(InputError, match="is larger than"):
        load_task(path)


@pytest.fixture
def directory(tmp_path):
    """Two classes of one grey image each."""
    for name in "ant", "bee":
        (tmp_path / name).mkdir()
        Image.fromarray(GREY).save(tmp_path / name / "0.png")
    return tmp_path


def make_palette_image(colours):
    image = Image.frombytes("P", (6, 5), bytes(range(30)))
    image.putpalette(colours.tobytes())
    return image


ALPHA = RGB[..., 1:2]
GREY_16_BIT = GREY.astype(np.uint16) * 256 + 7


@pytest.mark.parametrize(
    ("file", "image", "expected"),
    [
        ("1.PNG", Image.fromarray(GREY), GREY[..., None] / 255),
        ("1.bmp", Image.fromarray(RGB), RGB / 255),
        ("1.png", Image.fromarray(GREY > 99), GREY[..., None] > 99),
        ("1.png", make_palette_image(RGB), RGB / 255),
        ("1.gif", make_palette_image(np.dstack([GREY] * 3)), GREY[..., None] / 255),
        ("1.png", Image.fromarray(np.dstack([RGB, ALPHA])), 1 - ALPHA / 255 * (1 - RGB / 255)),
        *(
            (f"1.{s}", Image.fromarray(GREY_16_BIT), GREY_16_BIT[..., None] / 65535)
            for s in ("png", "tif", "pgm")
        ),
    ],
)
def test_image_modes(directory, file, image, expected):
    image.save(directory / "bee" / file)
    task = load_task(directory)
    assert (task.classes, task.y.tolist(), task.x.dtype) == (("ant", "bee"), [0, 1, 1], torch.float)
    expected = np.stack(np.broadcast_arrays(*[GREY[..., None] / 255] * 2, expected))
    np.testing.assert_allclose(task.x.permute(0, 2, 3, 1), expected, atol=1e-6)


# By EXIF's orientation: where the picture's top row and left column are stored.
STORED = {
    2: np.fliplr(GREY),
    3: np.rot90(GREY, 2),
    4: np.flipud(GREY),
    5: GREY.T,
    6: np.rot90(GREY),
    7: np.rot90(GREY, 2).T,
    8: np.rot90(GREY, 3),
}


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("is_16_bit", [False, True])
def test_images_are_turned_upright(directory, caplog, suffix, is_16_bit):
    for orientation, stored in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        image = Image.fromarray(stored.astype(np.uint16) * 257 if is_16_bit else stored)
        image.save(directory / "bee" / f"{orientation}.{suffix}", exif=exif)
    np.testing.assert_allclose(load_task(directory).x[:, 0], [GREY / 255] * 9, atol=1e-6)
    assert not caplog.text


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_sizes_are_compared_upright(directory, caplog, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in "12":
        Image.fromarray(STORED[6]).save(directory / "bee" / f"{name}.{suffix}", exif=exif)
    assert (load_task(directory).x.shape, caplog.text) == ((4, 1, 5, 6), "")


def test_exif_after_the_pixels_of_a_png_sets_the_size(directory, caplog):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in "123":
        Image.fromarray(STORED[6]).save(file := directory / "bee" / f"{name}.png", exif=exif)
        png = file.read_bytes()
        start = png.index(b"eXIf") - 4
        end = start + 12 + int.from_bytes(png[start : start + 4])
        file.write_bytes(png[:start] + png[end:-12] + png[start:end] + png[-12:])
    np.testing.assert_allclose(load_task(directory).x[:, 0], [GREY / 255] * 5, atol=1e-6)
    assert not caplog.text


def test_an_invalid_exif_tag_is_ignored(directory):
    """XResolution as text, beside an orientation."""
    entries = struct.pack("<HHIHxx", 0x0112, 3, 1, 3) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(STORED[3]).save(directory / "bee" / "1.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(load_task(directory).x[2, 0], GREY / 255, atol=0.02)


def test_sixteen_bit_images_respect_their_tags(directory):
    Image.fromarray(GREY_16_BIT).save(
        directory / "bee" / "1.png", transparency=int(GREY_16_BIT[0, 0])
    )
    Image.fromarray(GREY_16_BIT).save(file := directory / "bee" / "2.tif")
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, k) for k in (1, 0))
    file.write_bytes(file.read_bytes().replace(black_is_zero, white_is_zero))
    transparent, inverted = load_task(directory).x[2:, 0]
    np.testing.assert_allclose(
        transparent, np.where(GREY_16_BIT[0, 0] == GREY_16_BIT, 1, GREY_16_BIT / 65535), 1e-6
    )
    np.testing.assert_allclose(inverted, 1 - GREY_16_BIT / 65535, atol=1e-6)


def test_twelve_bit_images_are_scaled_by_their_maximum(directory):
    """Pillow does not write such a TIFF. Its 2 × 1 pixels are 0xFFF and 0x333."""
    tags = {256: 2, 257: 1, 258: 12, 259: 1, 262: 1, 273: 8, 278: 1, 279: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    head = b"II*\0" + struct.pack("<I", 12) + b"\xff\xf3\x33\0" + struct.pack("<H", len(tags))
    (directory / "bee" / "1.tif").write_bytes(head + entries + bytes(4))
    np.testing.assert_allclose(load_task(directory, image_size=2).x[2, 0], [[1, 0.2]] * 2, 1e-6)


def make_gradient(width, height):
    """One picture at any size: it brightens to the right, and twice as fast downwards."""
    x, y = ((np.arange(side) + 0.5) / side for side in (width, height))
    return (x + 2 * y[:, None]) / 3


@pytest.mark.parametrize(
    ("sizes", "image_size", "size", "warning_pattern"),
    [
        ([(90, 70), (40, 30), (40, 30)], None, (40, 30), "1 of 3, such as .*0.png, .* 40 × 30"),
        ([(90, 70), (40, 30), (70, 200)], None, (64, 64), "3 of 3, .* 64 × 64"),
        ([(90, 70), (40, 30), (40, 30)], 20, (20, 20), r"\A\Z"),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_images_of_mixed_sizes(tmp_path, caplog, sizes, image_size, size, warning_pattern, dtype):
    for k, stored in enumerate(sizes):
        (tmp_path / str(k)).mkdir()
        pixels = (make_gradient(*stored) * np.iinfo(dtype).max).round().astype(dtype)
        Image.fromarray(pixels).save(tmp_path / str(k) / "0.png")
    x = load_task(tmp_path, image_size=image_size).x
    np.testing.assert_allclose(x[:, 0], [make_gradient(*size)] * 3, atol=0.012)
    assert re.search(warning_pattern, caplog.text)


@pytest.mark.parametrize(
    ("name", "kind"), [("1.jpe", "JPEG"), ("1.pnm", "PPM"), ("1", "PNG"), ("1.png?w=6", "PNG")]
)
def test_an_image_with_a_rare_suffix_or_none_is_read(directory, name, kind):
    Image.fromarray(GREY).save(directory / "bee" / name, kind, quality=100)
    np.testing.assert_allclose(load_task(directory).x[2, 0], GREY / 255, atol=0.02)


@pytest.mark.parametrize("name", ["0.png~", "0.png.bak"])
def test_a_backup_of_an_image_is_skipped(directory, name):
    Image.fromarray(GREY).save(directory / "ant" / name, "PNG")
    assert len(load_task(directory).x) == 2


def test_unrelated_and_hidden_files_are_skipped(directory):
    for unrelated in (
        "a.png",
        "ant/._0.png",
        "ant/Thumbs.db",
        ".git/1.png",
        "__MACOSX/1.png",
        "doc/a.txt",
        "ant/README",
        "ant/0.png~",
    ):
        (directory / unrelated).parent.mkdir(exist_ok=True)
        (directory / unrelated).write_text("BMW photos, and no image")
    task = load_task(directory)
    assert (task.classes, len(task.x)) == (("ant", "bee"), 2)


@pytest.mark.parametrize(
    ("file", "pixels", "byte_count", "cause"),
    [
        ("bee/1.png", RGB, 80, "1.png is damaged or truncated"),
        ("bee/1.jpg", RGB, -20, "1.jpg is damaged or truncated"),
        ("bee/1.png", RGB, 0, "1.png is damaged or truncated"),
        ("bee/1.tif", GREY.astype("i4"), None, "1.tif has no known range"),
        ("bee/1.tif", GREY.astype("f4"), None, "1.tif has no known range"),
        ("train/cat/1.png", GREY, None, "cat holds images that are nested too deeply"),
        ("bird/2023/may/1.png", GREY, None, "may holds images that are nested too deeply"),
    ],
)
def test_an_unusable_image_is_named(directory, file, pixels, byte_count, cause):
    path = directory / file
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=cause):
        load_task(directory)


def test_a_photo_in_another_format_is_not_skipped(directory):
    (directory / "bee" / "1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"1\.HEIC .*is not one of PNG"):
        load_task(directory)


def test_too_many_pixels_are_refused_before_the_images_are_decoded(directory, monkeypatch):
    damaged = directory / "bee" / "0.png"
    damaged.write_bytes(damaged.read_bytes()[:60])
    monkeypatch.setattr(limits, "MAX_VALUES", 59)
    with pytest.raises(InputError, match=r"2 samples of 30 values exceed the limit.*--image-size"):
        load_task(directory)
