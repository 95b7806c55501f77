"""The HTTP service."""

import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import numpy as np
import pytest
from fastapi.testclient import TestClient
from scenes import as_png, scene
from servers import serving
from videos import write_video

import pad_ensemble as pad

LIVE = as_png(scene("live"))


@pytest.fixture(scope="module")
def predictor(ready_bundle):
    return pad.Predictor(ready_bundle)


def client_of(predictor, **options):
    return TestClient(pad.create_app(predictor, pad.ServeOptions(**options)))


@pytest.fixture(scope="module")
def client(predictor):
    return client_of(predictor)


@pytest.fixture
def clip(tmp_path):
    """Two seconds."""
    return write_video(tmp_path / "clip.mp4", [scene("live")] * 50, 40 * np.arange(50)).read_bytes()


@pytest.mark.parametrize("sent", [{"content": LIVE}, {"files": {"file": ("me.png", LIVE)}}], ids=["body", "form"])
def test_an_image_gets_the_librarys_result(client, predictor, sent):
    answer, (expected,) = client.post("/predict", **sent).json(), predictor.predict(LIVE)
    assert (answer["decision"], answer["p_attack"], answer["box"]) == ("live", expected.p_attack, [96, 64, 32, 32])


def test_a_clip_gets_one_decision_and_its_frames_on_request(client, clip):
    answers = [client.post(f"/predict?per_frame={asked}", content=clip).json() for asked in (False, True)]
    assert [(each["decision"], len(each["frames"])) for each in answers] == [("live", 0), ("live", 16)]


def test_a_box_takes_the_place_of_the_detector(client):
    assert client.post("/predict?box=0,0,40,40", content=LIVE).json()["decision"] == "poor quality"


@pytest.mark.parametrize("query", ["box=1,2,3", "box=a,b,c,d", "box=0,0,40,40&cropped=true", "cropped=perhaps"])
def test_a_bad_query_is_refused(client, query):
    assert client.post(f"/predict?{query}", content=LIVE).status_code == 422


@pytest.mark.parametrize("content", [b"", b"hello", LIVE[:200]])
def test_what_cannot_be_read_is_a_decision(client, content):
    assert client.post("/predict", content=content).json()["decision"] == "unreadable"


def test_a_path_is_not_followed(client, tmp_path):
    (file := tmp_path / "me.png").write_bytes(LIVE)
    assert client.post("/predict", content=str(file)).json()["decision"] == "unreadable"
    assert client.post("/predict", files={"file": (None, str(file))}).status_code == 400


@pytest.mark.parametrize(
    "sent",
    [
        {"files": [("file", ("a.png", LIVE)), ("file", ("b.png", LIVE))]},
        {"files": {"file": ("a.png", LIVE)}, "data": {"cropped": "true"}},
        {"content": b"no form", "headers": {"content-type": "multipart/form-data; boundary=x"}},
    ],
    ids=["two files", "a field", "malformed"],
)
def test_a_form_holds_one_file_alone(client, sent):
    assert client.post("/predict", **sent).status_code == 400


def test_a_large_upload_never_touches_the_disk(client, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    assert client.post("/predict", files={"file": ("me.png", LIVE + bytes(5_000_000))}).json()["decision"] == "live"


@pytest.mark.parametrize("content", [lambda: bytes(2000), lambda: iter([bytes(600)] * 3)], ids=["stated", "chunked"])
def test_too_many_bytes_are_refused(predictor, content):
    answer = client_of(predictor, limits=pad.UploadLimits(megabytes=0.001)).post("/predict", content=content())
    assert (answer.status_code, "0.001 MB" in answer.text) == (413, True)


def test_too_many_pixels_are_refused(predictor, clip):
    client = client_of(predictor, limits=pad.UploadLimits(megapixels=0.05))
    assert [client.post("/predict", content=each).status_code for each in (LIVE, clip)] == [413, 413]


def test_too_long_a_clip_is_refused(predictor, clip):
    answer = client_of(predictor, limits=pad.UploadLimits(seconds=1.5)).post("/predict", content=clip)
    assert (answer.status_code, "longer than 1.5 s" in answer.text) == (413, True)


@pytest.mark.parametrize(
    ("sent", "status"), [("", 401), ("Bearer wrong", 401), ("secret", 401), ("Bearer secret", 200)]
)
def test_a_token_is_required(predictor, sent, status):
    answer = client_of(predictor, token="secret").post("/predict", content=LIVE, headers={"Authorization": sent})
    assert answer.status_code == status


def test_an_empty_token_does_not_open_the_service(predictor):
    with pytest.raises(pad.PadError, match="token is empty"):
        client_of(predictor, token="")


def test_overload_is_answered_at_once_and_passes(ready_bundle):
    entered, may_go_on = threading.Event(), threading.Event()

    def slow_detector(frame):
        entered.set()
        may_go_on.wait(60)

    with (
        client_of(pad.Predictor(ready_bundle, detector=slow_detector), queue=1) as client,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(client.post, "/predict", content=LIVE)
        entered.wait(60)
        statuses = [client.post("/predict", content=LIVE).status_code, client.get("/health").status_code]
        may_go_on.set()
        statuses += [first.result().status_code, client.post("/predict", content=LIVE).status_code]
    assert statuses == [503, 200, 200, 200]


def test_each_of_many_clients_gets_its_own_answer(predictor):
    kinds = ["live", "attack", "no face", "uncertain"] * 12
    with client_of(predictor) as client, ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda kind: client.post("/predict", content=as_png(scene(kind))).json(), kinds)
        assert [each["decision"] for each in answers] == kinds


def test_openapi_describes_the_upload_and_the_result(client):
    described = client.get("/openapi.json").json()
    assert "multipart/form-data" in described["paths"]["/predict"]["post"]["requestBody"]["content"]
    assert "poor quality" in described["components"]["schemas"]["Prediction"]["properties"]["decision"]["enum"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_the_command_serves_https_on_loopback_and_logs_no_request(ready_bundle, tmp_path):
    pem = tmp_path / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=pem)))
    with serving(ready_bundle, "--certificate", pem) as address, opener.open(f"{address}/predict", LIVE) as answer:
        assert b'"decision":"live"' in answer.read()


def test_a_port_in_use_is_named(ready_bundle, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on port" in cli("serve", "--bundle", ready_bundle, "--port", taken.getsockname()[1]).err


def test_a_certificate_that_is_none_is_named(ready_bundle, cli):
    ran = cli("serve", "--bundle", ready_bundle, "--certificate", ready_bundle / "bundle.json")
    assert "cannot be loaded" in ran.err
