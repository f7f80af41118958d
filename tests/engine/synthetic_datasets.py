"""Small synthetic data sets in the official formats, encoded from the formats' specifications."""

import gzip
import struct

import numpy as np

CIFAR10 = [
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
]
GROUPS = ["large_carnivores", "vehicles_1", "flowers", *(f"group_{k}" for k in range(3, 20))]


class UnpicklingSentinel:
    """Exits the process if it is unpickled."""

    def __reduce__(self):
        return exec, ("raise SystemExit('The file was unpickled.')",)


def encode_cifar_record(*labels):
    """Return a black image, with the last label in green at (2, 5) and a blue last pixel."""
    pixels = bytearray(3072)
    pixels[1024 + 2 * 32 + 5], pixels[-1] = labels[-1], 255
    return bytes(labels) + pixels


def encode_idx(array):
    return (
        bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + bytes(array)
    )


def _build_mnist_files():
    files = {}
    for split, labels in ("train", [*range(10)] * 2), ("t10k", [*range(10)]):
        images = np.zeros((len(labels), 28, 28), np.uint8)
        images[:, 2, 5] = labels
        files[f"{split}-images-idx3-ubyte.gz"] = gzip.compress(encode_idx(images))
        files[f"{split}-labels-idx1-ubyte.gz"] = gzip.compress(encode_idx(np.uint8(labels)))
    return files


DIRECTORY_NAMES = {
    "mnist": "mnist",
    "fashion-mnist": "fashion-mnist",
    "cifar10": "cifar-10-batches-bin",
    "cifar100": "cifar-100-binary",
}
FILES = {
    "mnist": _build_mnist_files(),
    "fashion-mnist": _build_mnist_files(),
    "cifar10": {
        **{
            f"data_batch_{k + 1}.bin": encode_cifar_record(k) + encode_cifar_record(k + 5)
            for k in range(5)
        },
        "test_batch.bin": b"".join(map(encode_cifar_record, range(10))),
        "batches.meta.txt": "\n".join([*CIFAR10, "\n"]).encode(),
    },
    "cifar100": {
        "train.bin": b"".join(encode_cifar_record(k % 20, k) for k in range(100)),
        "test.bin": b"".join(encode_cifar_record(k % 20, k) for k in range(20)),
        "coarse_label_names.txt": "\n".join(GROUPS).encode(),
        "fine_label_names.txt": "\n".join(f"fine_{k:02}" for k in range(100)).encode(),
    },
}


def install_dataset(data_directory, name):
    directory = data_directory / DIRECTORY_NAMES[name]
    directory.mkdir(parents=True)
    for file, content in FILES[name].items():
        (directory / file).write_bytes(content)
    return directory
