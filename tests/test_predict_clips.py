"""One decision on a clip, and a running one on a stream."""

import io
import json

import av
import numpy as np
import pytest
from PIL import Image
from scenes import as_png, scene
from videos import number_of, numbered, write_video

import pad_ensemble as pad
from pad_ensemble.imaging.videos import Clip


@pytest.fixture(scope="module")
def predictor(ready_bundle):
    return pad.Predictor(ready_bundle)


def clip_of(file, *parts, **options):
    """Each part is a kind of scene and its number of frames, at 25 a second."""
    frames = [scene(kind) for kind, count in parts for _ in range(count)]
    return write_video(file, frames, 40 * np.arange(len(frames)), **options)


@pytest.mark.parametrize(
    ("parts", "decision"),
    [
        ([("live", 48)], "live"),
        ([("attack", 48)], "attack"),
        ([("uncertain", 48)], "uncertain"),
        ([("no face", 48)], "no face"),
        ([("live", 24), ("attack", 24)], "attack"),
        ([("attack", 24), ("live", 24)], "attack"),
        ([("live", 39), ("attack", 9)], "attack"),
        ([("live", 20), ("attack", 3), ("live", 25)], "live"),
        ([("live", 15), ("poor quality", 18), ("live", 15)], "live"),
        ([("live", 24), ("poor quality", 24)], "poor quality"),
        ([("live", 6), ("no face", 42)], "no face"),
        ([("live", 1)], "poor quality"),
        ([("live", 2)], "poor quality"),
    ],
    ids=str,
)
def test_a_clip_gets_one_decision(predictor, tmp_path, parts, decision):
    (result,) = predictor.predict(clip_of(tmp_path / "clip.mp4", *parts))
    assert result.decision == decision


def test_an_attack_that_is_one_frame_held_for_half_the_time_is_seen(predictor, tmp_path):
    frames = [scene("live")] * 30 + [scene("attack")] + [scene("live")] * 30
    ticks = [*range(0, 1240, 40), *range(3600, 4800, 40)]
    assert predictor.predict(write_video(tmp_path / "clip.mp4", frames, ticks))[0].decision == "attack"


@pytest.mark.parametrize("phase", range(4))
def test_a_live_frame_in_every_four_does_not_pass(predictor, tmp_path, phase):
    parts = [("live" if place % 4 == phase else "attack", 1) for place in range(64)]
    assert predictor.predict(clip_of(tmp_path / "clip.mp4", *parts))[0].decision == "attack"


def test_a_last_frame_that_stays_for_long_counts_for_that_long(predictor, tmp_path):
    with av.open(str(clip_of(tmp_path / "a.mp4", ("live", 40), ("attack", 1), codec="mpeg4"))) as source:
        packets = [each for each in source.demux() if each.size]
        packets[-1].duration = 200 * packets[0].duration
        with av.open(str(tmp_path / "held.mp4"), "w") as copy:
            stream = copy.add_stream_from_template(source.streams.video[0])
            for packet in packets:
                packet.stream = stream
                copy.mux(packet)
    assert predictor.predict(tmp_path / "held.mp4")[0].decision == "attack"


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_is_not_judged_by_its_first_frame(predictor, tmp_path, name):
    first, *rest = (Image.fromarray(scene(kind, column)) for kind in ("live", "attack") for column in (2, 3, 2, 3))
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=100, lossless=True)
    assert predictor.predict(tmp_path / name)[0].decision in ("attack", "unreadable")


def test_a_file_goes_by_its_content_and_not_its_name(predictor, tmp_path):
    clip_of(tmp_path / "a.mp4", ("live", 16)).rename(tmp_path / "clip.jpg")
    (tmp_path / "photo.mp4").write_bytes(as_png(scene("live")))
    assert [(each.decision, len(each.frames)) for each in predictor.predict_files(tmp_path)] == [
        ("live", 16),
        ("live", 0),
    ]


def test_a_name_that_is_not_valid_text_is_still_reported(ready_bundle, cli, tmp_path):
    (file := tmp_path / "caf\udce9.png").write_bytes(as_png(scene("live")))
    assert [each["path"] for each in cli("predict", tmp_path, "--bundle", ready_bundle, "--json").json] == [str(file)]


def test_a_stream_is_not_live_on_a_poor_frame_that_scores_as_an_attack(predictor):
    stream, poor_attack = predictor.stream(), scene("poor quality")
    poor_attack[64:96, 96:128] = (220, 200, 180)
    assert [stream.update(frame).decision for frame in [scene("live")] * 16 + [poor_attack]][-2:] == [
        "live",
        "poor quality",
    ]


def test_faces_that_take_turns_do_not_add_up_to_a_live_one(predictor, tmp_path):
    frames = [scene("live", column) for column in (0, 4, 8) for _ in range(16)]
    (result,) = predictor.predict(write_video(tmp_path / "clip.mp4", frames, 40 * np.arange(48)))
    assert (result.decision, result.problem[:11]) == ("poor quality", "No one face")


def test_a_moving_face_is_followed(predictor, tmp_path):
    frames = [scene("live", column) for column in range(8) for _ in range(6)]
    assert predictor.predict(write_video(tmp_path / "clip.mp4", frames, 40 * np.arange(48)))[0].decision == "live"


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.MOV", "libx265"), ("a.webm", "libvpx-vp9"), ("a.ts", "libx264"), ("a.avi", "libx264"), ("a.nut", "libx264")],
)
def test_any_container_is_sampled_over_its_length(tmp_path, name, codec, predictor):
    file = write_video(tmp_path / name, numbered(64), 40 * np.arange(64), codec)
    sampled = [frame.frame for frame in predictor.predict(file)[0].frames]
    assert [number_of(frame) for frame in Clip(str(file)).frames(sampled)] == sampled
    assert sampled == pytest.approx(range(2, 64, 4), abs=2)


def test_frames_past_several_key_frames_are_the_right_ones(tmp_path):
    file = write_video(tmp_path / "long.mp4", numbered(250) * 3, 40 * np.arange(750))
    wanted = [0, 3, 249, 250, 251, 700, 749]
    assert [number_of(frame) for frame in Clip(str(file)).frames(wanted)] == [each % 250 for each in wanted]


def test_a_rotated_clip_is_judged_upright(predictor, tmp_path):
    file = write_video(tmp_path / "phone.mp4", [np.rot90(scene("live"), -1)] * 16, 40 * np.arange(16), rotation=90)
    (result,) = predictor.predict(file)
    assert (result.decision, result.box) == ("live", (96, 64, 32, 32))


@pytest.mark.parametrize("form", [bytes, io.BytesIO])
def test_a_clip_may_come_as_its_content(predictor, tmp_path, form):
    (result,) = predictor.predict(form(clip_of(tmp_path / "clip.mp4", ("live", 16)).read_bytes()))
    assert (result.path, result.decision, len(result.frames)) == (None, "live", 16)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})])
def test_a_clip_that_has_lost_its_end_is_not_live(predictor, tmp_path, name, options):
    whole = clip_of(tmp_path / f"whole-{name}", ("live", 200), codec="mpeg4")
    with av.open(str(whole)) as source, av.open(str(file := tmp_path / name), "w", options=options) as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda each: each.size, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 3])
    (result,) = predictor.predict(file)
    assert (result.decision, result.problem) == ("unreadable", f"{file}: is cut short")


def test_an_uploaded_playlist_opens_no_file(predictor, tmp_path, monkeypatch):
    clip_of(tmp_path / "private.mp4", ("live", 16))
    monkeypatch.chdir(tmp_path)
    assert predictor.predict(b"ffconcat version 1.0\nfile private.mp4\n")[0].decision == "unreadable"


def test_clips_and_images_keep_their_order(predictor, tmp_path):
    given = [scene("attack"), clip_of(tmp_path / "clip.mp4", ("live", 16)), tmp_path / "lost.mp4", scene("no face")]
    assert [each.decision for each in predictor.predict(given)] == ["attack", "live", "unreadable", "no face"]


def test_the_frames_of_a_clip_are_shown_on_request(ready_bundle, cli, tmp_path):
    clip_of(tmp_path / "clip.mp4", ("live", 8), ("attack", 8))
    command = ["predict", tmp_path, "--bundle", ready_bundle, "--json", "--frames=4"]
    assert [(each["decision"], each["frames"]) for each in cli(*command).json] == [("attack", [])]
    assert [each["decision"] for each in cli(*command, "--per-frame").json[0]["frames"]] == ["live"] * 2 + [
        "attack"
    ] * 2


def test_a_clip_in_a_manifest_gets_one_decision(predictor, tmp_path):
    clip_of(tmp_path / "clip.mp4", ("live", 16))
    (tmp_path / "list.csv").write_text("path\nclip.mp4\n")
    assert [each.decision for each in predictor.predict_files(tmp_path / "list.csv")] == ["live"]


def running(predictor, kinds):
    stream = predictor.stream()
    return [stream.update(scene(kind)).decision for kind in kinds]


def test_a_stream_is_live_only_once_it_has_seen_enough(predictor):
    assert running(predictor, ["live"] * 10) == ["poor quality"] * 8 + ["live"] * 2


@pytest.mark.parametrize("kind", ["attack", "no face"])
def test_a_stream_stops_being_live_at_once(predictor, kind):
    assert running(predictor, ["live"] * 16 + [kind])[-2:] == ["live", kind]


def test_a_stream_remembers_an_attack_until_it_has_left_the_window(predictor):
    assert running(predictor, ["attack"] * 8 + ["live"] * 16)[8:] == ["attack"] * 13 + ["live"] * 3


def test_camera_prints_a_running_decision(ready_bundle, cli, tmp_path):
    file = clip_of(tmp_path / "clip.mp4", ("live", 12), ("attack", 2))
    lines = cli("predict", "--camera", file, "--bundle", ready_bundle, "--json").out.splitlines()
    assert [json.loads(line)["decision"] for line in lines] == ["poor quality"] * 8 + ["live"] * 4 + ["attack"] * 2


@pytest.mark.parametrize(
    ("camera", "words"),
    [("97", "gives no picture"), ("9" * 20, "no camera"), ("l\udce9.mp4", "nor a device or a file")],
)
def test_a_camera_that_is_not_there_is_named(ready_bundle, cli, camera, words):
    assert words in cli("predict", "--camera", camera, "--bundle", ready_bundle).err
