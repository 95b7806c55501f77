"""Published weights, against a server of our own."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import timm
import torch

import pad_ensemble as pad
from pad_ensemble.core.weights import PUBLISHED, Published, WeightsFile, published_files
from pad_ensemble.nn.task import Task
from pad_ensemble.recipes.catalogue import weights_of

CONTENT = b"weights" * 1000


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that the server gives as the weights of `model`."""
    (site := tmp_path / "site").mkdir()
    (file := site / "model.bin").write_bytes(CONTENT)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}/model.bin"
        monkeypatch.setitem(
            PUBLISHED,
            "model",
            Published("MIT", (WeightsFile("model.bin", address, hashlib.sha256(CONTENT).hexdigest()),)),
        )
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PAD_ENSEMBLE_WEIGHTS", str(tmp_path / "weights"))
        yield file
        server.shutdown()


def test_download_fills_the_folder(served, cli, tmp_path):
    assert "MIT" in cli("download", "model").out
    assert (tmp_path / "weights/model.bin").read_bytes() == CONTENT


def test_the_folder_is_looked_in_first(served, tmp_path):
    pad.download("model")
    served.unlink()
    assert published_files("model") == [tmp_path / "weights/model.bin"]


@pytest.mark.parametrize("content", [CONTENT[:-1], CONTENT.upper(), None], ids=["cut short", "altered", "missing"])
def test_a_bad_download_is_never_kept(served, tmp_path, content):
    served.write_bytes(content) if content else served.unlink()
    with pytest.raises(pad.PadError, match="could not be downloaded"):
        pad.download("model")
    assert not [file for folder in ("weights", "cache") for file in (tmp_path / folder).glob("*")]


def test_a_damaged_copy_in_the_cache_is_downloaded_again(served):
    published_files("model")[0].write_bytes(b"damaged")
    assert published_files("model")[0].read_bytes() == CONTENT


def test_an_altered_copy_in_the_folder_is_refused_until_download_replaces_it(served):
    pad.download("model")[0].file.write_bytes(b"altered")
    with pytest.raises(pad.PadError, match="damaged or altered"):
        published_files("model")
    assert pad.download("model")[0].file.read_bytes() == CONTENT


def test_download_needs_a_folder(monkeypatch):
    monkeypatch.delenv("PAD_ENSEMBLE_WEIGHTS", raising=False)
    with pytest.raises(pad.PadError, match="Say where"):
        pad.download("robust")


def test_a_pipeline_stands_for_the_weights_of_its_members_and_its_detector():
    assert weights_of("robust") == ["silent-face", "vit_small_patch14_dinov2", "yunet"]


def test_list_shows_licences(cli):
    assert "non-commercial" in cli("list", "--json").json["ready-made"]["facenox"]["licence"]


def test_no_pipeline_takes_weights_that_are_not_for_commercial_use(cli):
    assert not [
        name for name, each in cli("list", "--json").json["pipeline"].items() if "non-commercial" in each["licence"]
    ]


def test_any_timm_model_is_taken_from_the_folder(tmp_path, monkeypatch):
    weights = timm.create_model("test_vit").state_dict()
    safetensors.torch.save_file(weights, tmp_path / "test_vit.r160_in1k.safetensors")
    monkeypatch.setenv("PAD_ENSEMBLE_WEIGHTS", str(tmp_path))
    loaded = Task(160, pretrained=True).backbone("test_vit.r160_in1k")
    assert torch.equal(loaded.pos_embed, weights["pos_embed"])
