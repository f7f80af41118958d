"""Small synthetic versions of the few-shot image sets, in the real file layouts."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile, ZipInfo

import numpy as np
import pytest
from PIL import Image, ImageDraw

CLASS_COUNT = 8  # In each split.
IMAGES_PER_CLASS = 12


def write_omniglot(data_directory: Path) -> None:
    """Write Omniglot's two archives. Each character is a polyline through five random points."""
    directory = data_directory / "omniglot"
    directory.mkdir(parents=True, exist_ok=True)
    for split_index, split in enumerate(["images_background", "images_evaluation"]):
        with ZipFile(directory / f"{split}.zip", "w") as archive:
            for class_index in range(split_index * CLASS_COUNT, (split_index + 1) * CLASS_COUNT):
                character = f"{split}/Alphabet_{class_index // 4}/character{class_index % 4 + 1:02}"
                for drawing_number, png in enumerate(_generate_drawings(class_index), start=1):
                    archive.writestr(
                        ZipInfo(f"{character}/{class_index + 1:04}_{drawing_number:02}.png"), png
                    )


def write_mini_imagenet(data_directory: Path) -> None:
    """Write miniImageNet's images and splits. Each class is a 3 × 3 grid of random colors."""
    directory = data_directory / "mini-imagenet"
    (directory / "images").mkdir(parents=True, exist_ok=True)
    for split_index, split in enumerate(["train", "val", "test"]):
        lines = ["filename,label"]
        for class_index in range(split_index * CLASS_COUNT, (split_index + 1) * CLASS_COUNT):
            label = f"n{class_index:08}"
            for index, photo in enumerate(_generate_photos(class_index), start=1):
                photo.save(directory / "images" / f"{label}{index:08}.jpg")
                lines.append(f"{label}{index:08}.jpg,{label}")
        (directory / f"{split}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _generate_drawings(seed: int) -> Iterator[bytes]:
    """Yield the PNG files of one character, each with slightly perturbed points."""
    rng = np.random.default_rng(seed)
    points = rng.integers(15, 90, (5, 2))
    for perturbed_points in points + rng.integers(-3, 4, (IMAGES_PER_CLASS, 5, 2)):
        image, png = Image.new("1", (105, 105), 1), io.BytesIO()
        ImageDraw.Draw(image).line(perturbed_points.ravel().tolist(), fill=0, width=4)
        image.save(png, "PNG")
        yield png.getvalue()


def _generate_photos(seed: int) -> Iterator[Image.Image]:
    """Yield the images of one class, each with slightly perturbed colors and a random size."""
    rng = np.random.default_rng(seed)
    colors = rng.integers(30, 226, (3, 3, 3))
    for perturbed_colors in colors + rng.integers(-30, 31, (IMAGES_PER_CLASS, 3, 3, 3)):
        width, height = rng.integers(48, 120, 2).tolist()
        yield Image.fromarray(perturbed_colors.astype(np.uint8)).resize((width, height))


@contextmanager
def use_synthetic_images(families: Iterable[str]) -> Iterator[None]:
    """Set `TASKSPACE_DATA` to a temporary directory with only the images of `families`."""
    writers = {"omniglot": write_omniglot, "mini-imagenet": write_mini_imagenet}
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        for family in writers.keys() & set(families):
            writers[family](Path(directory))
        patch.setenv("TASKSPACE_DATA", directory)
        yield
