"""The few-shot image sets, on small files whose pixels are known."""

import io
import shutil
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
import torch
from PIL import Image

from taskspace.data import mini_imagenet, omniglot
from taskspace.data.mini_imagenet import load_mini_imagenet
from taskspace.data.omniglot import load_omniglot
from taskspace.errors import InputError, MissingData
from tests.claims.synthetic_images import (
    CLASS_COUNT,
    IMAGES_PER_CLASS,
    write_mini_imagenet,
    write_omniglot,
)

TRAIN = "filename,label\nb1.jpg,b\na2.jpg,a\na1.jpg,a\n"
GREY_VALUES = {"a1": 10, "a2": 60, "b1": 110, "c1": 160}


def encode_image(image, kind="PNG"):
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def encode_uniform_image(grey, kind="PNG"):
    return encode_image(Image.new("L", (105, 105), grey), kind)


def write_zip(file, members):
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"{file.stem}/{name}", content)


def get_grey_values(splits):
    """Return the single grey value of each uniform image."""
    return [[[image.unique().item() for image in images] for images in part] for part in splits]


def assert_rejected(load, directory, cause):
    with pytest.raises(InputError, match=cause) as error_info:
        load(directory)
    assert not isinstance(error_info.value, MissingData)
    assert "\n" not in str(error_info.value)


@pytest.fixture
def background_zip(tmp_path):
    """The first of Omniglot's zips, beside the second."""
    greys = {"B/c1/1.png": 205, "A/c2/1.png": 215, "A/c1/2.png": 225, "A/c1/1.png": 235}
    hidden_files = dict.fromkeys(
        ["A/", "A/c1/._1.png", "A/c1/Thumbs.db", "__MACOSX/A/c1/1.png"], b""
    )
    file = tmp_path / "images_background.zip"
    write_zip(
        file, {name: encode_uniform_image(grey) for name, grey in greys.items()} | hidden_files
    )
    write_zip(tmp_path / "images_evaluation.zip", {"C/c1/1.png": encode_uniform_image(0)})
    return file


@pytest.fixture
def mini_directory(tmp_path):
    (tmp_path / "images").mkdir()
    for name, grey in GREY_VALUES.items():
        (tmp_path / "images" / f"{name}.jpg").write_bytes(encode_uniform_image(grey, "JPEG"))
    (tmp_path / "train.csv").write_text(TRAIN)
    (tmp_path / "test.csv").write_text("filename,label\nc1.jpg,c\n")
    return tmp_path


@pytest.mark.parametrize(
    ("write", "load", "shape", "remedy"),
    [
        (write_omniglot, load_omniglot, (1, 28, 28), "taskspace download omniglot"),
        (write_mini_imagenet, load_mini_imagenet, (3, 84, 84), "put miniImageNet's images/"),
    ],
    ids=["omniglot", "mini_directory-imagenet"],
)
def test_a_set_is_found_in_the_data_directory(tmp_path, monkeypatch, write, load, shape, remedy):
    monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path))
    with pytest.raises(MissingData, match=remedy):
        load()
    assert_rejected(load, tmp_path, r"lacks images_background.zip|train.csv: No such file")
    write(tmp_path)
    pixels = torch.stack([torch.stack(part) for part in load()])
    assert (pixels.shape, pixels.dtype) == ((2, CLASS_COUNT, IMAGES_PER_CLASS, *shape), torch.uint8)
    x = pixels.flatten(0, 1).flatten(2).float()
    nearest = torch.cdist(x[:, 6:].flatten(0, 1), x[:, :6].mean(1)).argmin(1)
    assert (nearest.view(len(x), -1) == torch.arange(len(x))[:, None]).float().mean() > 0.9


def test_omniglot_is_sorted_and_inverted_whether_packed_or_not(background_zip, tmp_path):
    expected = [[[20, 30], [40], [50]], [[255]]]
    assert get_grey_values(load_omniglot(tmp_path)) == expected
    shutil.unpack_archive(background_zip, tmp_path)
    background_zip.unlink()
    assert get_grey_values(load_omniglot(tmp_path)) == expected


@pytest.mark.parametrize("row", range(20, 24))
def test_a_thin_stroke_keeps_its_position_and_its_ink(background_zip, tmp_path, row):
    drawing = Image.new("1", (105, 105), 1)
    drawing.paste(0, (0, row, 105, row + 1))
    write_zip(background_zip, {"A/c1/1.png": encode_image(drawing)})
    column = load_omniglot(tmp_path).train[0][0, 0, :, 14]
    centre = (column * (torch.arange(28) + 0.5)).sum() / column.sum()
    assert centre.item() == pytest.approx((row + 0.5) * 28 / 105, abs=0.15)
    # A filter's negative lobes are clipped, which adds ink.
    assert 1 <= column.sum() / (255 * 28 / 105) < 1.3


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"notes.txt": b""}, "holds no PNG drawing"),
        ({"A/c1/1.png": encode_uniform_image(0)[:60]}, r"A/c1/1.png is damaged"),
        (dict.fromkeys(["A/0.png", "A/c/1.png", "A/c/2.png"], b""), r"A/0.png' is not laid out"),
        ({"A/c1/1.png": encode_image(Image.new("1", (1025, 1024)))}, "more than 1,048,576 pixels"),
    ],
    ids=["empty", "truncated", "misplaced", "huge"],
)
def test_bad_drawings_are_refused(background_zip, tmp_path, members, cause):
    write_zip(background_zip, members)
    assert_rejected(load_omniglot, tmp_path, cause)


def test_a_truncated_zip_is_refused(background_zip, tmp_path):
    background_zip.write_bytes(background_zip.read_bytes()[:-30])
    assert_rejected(load_omniglot, tmp_path, r"images_background.zip is truncated")


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (omniglot, "MAX_ZIP_BYTES", "is larger than"),
        (omniglot, "MAX_UNPACKED_BYTES", "unpacked is larger than"),
        (omniglot, "MAX_ENTRIES", "more than 3 entries"),
        (mini_imagenet, "MAX_LIST_BYTES", "is larger than"),
        (mini_imagenet, "MAX_LIST_LINES", "more than 3 lines"),
        (mini_imagenet, "MAX_PIXELS", "more than 3 pixels"),
    ],
)
def test_limits(background_zip, mini_directory, monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 3)
    assert_rejected(
        load_omniglot if module is omniglot else load_mini_imagenet, mini_directory, cause
    )


@pytest.mark.parametrize(
    "text",
    [
        TRAIN,
        "\ufeff" + TRAIN.replace("\n", "\r\n"),
        TRAIN.replace(",", ";"),
        TRAIN.replace(",", "\t"),
        TRAIN.replace(",", " , ").replace("\n", "\n\n,\n"),
        "The train split, by label\n" + TRAIN + "filename,label",
        'Label,File Name\n"a","a1.jpg"\nb,./b1.jpg\na,a2.jpg',
        ",filename,label\n0,b1.jpg,b\n1,a2.jpg,a\n2,a1.jpg,a\n",
    ],
    ids=["clean", "windows", "semicolons", "tabs", "gaps", "title", "order", "index"],
)
def test_a_list_is_read_however_it_was_saved(mini_directory, text):
    (mini_directory / "train.csv").write_bytes(text.encode())
    assert get_grey_values(load_mini_imagenet(mini_directory)) == [[[10, 60], [110]], [[160]]]


@pytest.mark.parametrize(
    ("mode", "left", "right", "kind", "expected"),
    [
        ("RGB", (200, 100, 0), (0, 0, 250), "JPEG", [[200, 100, 0], [0, 0, 250]]),
        ("L", 30, 220, "JPEG", [[30] * 3, [220] * 3]),
        ("CMYK", (255, 0, 0, 0), (0, 0, 0, 255), "JPEG", [[0, 255, 255], [0, 0, 0]]),
        ("RGBA", (9, 99, 199, 255), (0, 0, 0, 0), "PNG", [[9, 99, 199], [255] * 3]),
    ],
)
@pytest.mark.parametrize("size", [(500, 120), (64, 90)])
def test_any_photo_becomes_rgb_and_is_not_cropped(
    mini_directory, size, mode, left, right, kind, expected
):
    photo = Image.new(mode, size, right)
    photo.paste(left, (0, 0, size[0] // 4, size[1]))
    photo.save(mini_directory / "images" / "c1.jpg", kind)
    ends = load_mini_imagenet(mini_directory).test[0][0, :, 40, [5, 50]].T
    assert (ends - torch.tensor(expected)).abs().max() <= 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "test.csv: it has no data rows"),
        ("filename,label\n", "test.csv: it has no data rows"),
        ("c1.jpg,c\n", "no header"),
        ("filename,label,label\nc1.jpg,c,d\n", "no header"),
        ("filename,label\nc1.jpg\n", "line 2: the class is missing"),
        ("filename,label\n,c\n", "line 2: there is no file"),
        ("filename,label\nc1.jpg,c\nc2.jpg,c,d\n", "line 3, column 3 has no name"),
        ("filename,label\nc2.jpg,c\n", "line 2: there is no file 'c2.jpg'"),
        ("filename,label\n../test.csv,c\n", "line 2: .* leaves images/"),
        ("filename,label\n/c1.jpg,c\n", "line 2: .* leaves images/"),
        ("filename,label\nC:\\c1.jpg,c\n", "line 2: .* leaves images/"),
        ("filename,label\nc1.jpg,c\n./c1.jpg,c\n", "line 3: .* twice, first on line 2 of test"),
        ("filename,label\na1.jpg,c\n", "line 2: .* twice, first on line 4 of train"),
        ("filename,label\nc1.jpg,a\n", "line 2 of test.csv: the class 'a' is also in train.csv"),
        (
            "filename,label\nc1.jpg,c\nc2.jpg,C\n",
            "line 3: the class 'C' is also spelled 'c'",
        ),
        ("filename,label\nc1.jpg,cat\nc2.jpg,cat.\n", "'cat.' is also spelled 'cat'"),
        ("filename,label\nc1.jpg,é\n", "not UTF-8"),
    ],
)
def test_a_bad_list_is_refused(mini_directory, text, cause):
    (mini_directory / "test.csv").write_bytes(text.encode("latin-1"))
    assert_rejected(load_mini_imagenet, mini_directory, cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is damaged"),
        (encode_uniform_image(9, "JPEG")[:-50], "is damaged"),
        (encode_image(Image.new("I;16", (9, 9), 999)), "has 16 bits"),
    ],
    ids=["empty", "cut", "deep"],
)
def test_a_bad_photo_is_refused(mini_directory, content, cause):
    (mini_directory / "images" / "c1.jpg").write_bytes(content)
    assert_rejected(load_mini_imagenet, mini_directory, f"c1.jpg {cause}")
