import copy
import json
import re
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from taskspace.errors import InputError
from taskspace.models.pretrained import load_resnet50
from taskspace.transfer.features import compute_embeddings
from tests.devices import on_each_device

PREPROCESSOR = {
    "crop_pct": 0.875,
    "do_normalize": True,
    "do_resize": True,
    "image_mean": [0.5, 0.4, 0.3],
    "image_std": [0.2, 0.25, 0.3],
    "resample": 3,
    "size": 28,
}


@pytest.fixture(scope="module")
def saved_resnet(tmp_path_factory):
    """A tiny untrained ResNet, and the directory in which it is saved."""
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 24], depths=[1, 1])
    network = transformers.ResNetForImageClassification(config).eval()
    directory = tmp_path_factory.mktemp("resnet")
    network.save_pretrained(directory)
    (directory / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))
    return network, directory


def resize_with_pillow(plane, resized):
    height, width = resized
    for size in (width, len(plane)), (width, height):
        plane = np.array(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)
    return plane[(height - 28) // 2 :, (width - 28) // 2 :][:28, :28]


@on_each_device
@pytest.mark.parametrize(
    ("shape", "resized"), [((1, 8, 8), (32, 32)), ((3, 50, 71), (32, 45)), ((3, 20, 9), (71, 32))]
)
def test_features_are_those_of_images_resized_by_pillow(saved_resnet, device, shape, resized):
    network, directory = saved_resnet
    images = np.random.default_rng(0).random((3, *shape), dtype=np.float32)
    crops = torch.tensor(
        np.array([[resize_with_pillow(p, resized) for p in image] for image in images])
    )
    mean, std = (torch.tensor(PREPROCESSOR[k])[:, None, None] for k in ("image_mean", "image_std"))
    expected = network.resnet((crops - mean) / std).pooler_output.flatten(1).detach()
    features = compute_embeddings(
        load_resnet50(directory).to(device), torch.tensor(images), batch_size=2
    )
    assert features.shape == (3, 24)
    assert (features.cpu() - expected).norm() < 1e-4 * expected.norm()


def test_the_image_size_can_be_overridden(saved_resnet):
    model = load_resnet50(saved_resnet[1], image_size=14)
    assert model.preprocess(torch.rand(1, 1, 8, 8)).shape == (1, 3, 14, 14)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (torch.zeros(2, 64), "shape"),
        (torch.zeros(2, 8, 8, 3), "shape"),
        (torch.zeros(2, 1, 1, 500), "crop"),
        (torch.full((2, 3, 8, 8), 255), r"\[0, 1\]"),
        (torch.full((2, 3, 8, 8), -0.1), r"\[0, 1\]"),
        (torch.full((2, 3, 8, 8), torch.nan), r"\[0, 1\]"),
    ],
)
def test_invalid_images_raise(saved_resnet, images, message):
    with pytest.raises(InputError, match=message):
        load_resnet50(saved_resnet[1])(images)


@pytest.mark.parametrize(
    "defect", ["pickled", "truncated", "incomplete", "no config", "bad config"]
)
def test_an_invalid_model_directory_raises_a_one_line_error(saved_resnet, tmp_path, defect):
    network, directory = saved_resnet[0], shutil.copytree(saved_resnet[1], tmp_path / "copy")
    weights, config = directory / "model.safetensors", directory / "preprocessor_config.json"
    if defect == "pickled":
        weights.unlink()
        torch.save(network.state_dict(), directory / "pytorch_model.bin")
    elif defect == "truncated":
        weights.write_bytes(weights.read_bytes()[:-100])
    elif defect == "incomplete":
        network.save_pretrained(directory, state_dict=dict(list(network.state_dict().items())[1:]))
    elif defect == "no config":
        config.unlink()
    else:
        config.write_text("{}")
    with pytest.raises(InputError, match=r"\A[^\n]*copy[^\n]*; [^\n]*\Z"):
        load_resnet50(directory)


def test_the_default_network_is_requested_at_a_pinned_commit(saved_resnet, monkeypatch):
    """A branch could move to other weights without changing any cache key."""
    (network, directory), revisions = saved_resnet, []

    def build_stub(result):
        return lambda *_, revision, **__: revisions.append(revision) or result

    cached_file_stub = build_stub(directory / "preprocessor_config.json")
    monkeypatch.setattr("transformers.utils.hub.cached_file", cached_file_stub)
    from_pretrained_stub = build_stub((copy.deepcopy(network), {"missing_keys": []}))
    monkeypatch.setattr(type(network), "from_pretrained", from_pretrained_stub)
    load_resnet50()
    assert re.fullmatch(r"([0-9a-f]{40}) \1", " ".join(revisions))


def test_without_transformers_the_remedy_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r'pip install "transformers>='):
        load_resnet50(tmp_path)
