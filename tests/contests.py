"""Tiny downloads of contests. In val and test, every second sample is an attack."""

import numpy as np
from miniatures import FACE_BOX, face, save, save_lines, scene
from videos import write_video

RNG = np.random.default_rng(7)


def save_face(file, is_attack):
    save(file, face("print" if is_attack else "", RNG))


def alternating(folder, names):
    for number, name in enumerate(names):
        save_face(folder / name, number % 2)
    return names


def wfas_as_released(folder):
    """Three archives, whose lists hold bare names. Dev has no labels."""
    left, top, right, bottom = FACE_BOX

    def save_sample(file, is_attack):
        save(file, scene("print" if is_attack else "", RNG))
        save_lines(file.with_suffix(".txt"), [f"{left} {top}", f"{right} {bottom}", *["50 54"] * 5])

    train = folder / "CVPR2023-Anti_Spoof-Challenge-Release-Data-20230209/Train"
    for subject in range(5):
        save_sample(train / f"living/{subject:06}/000001.jpg", False)
        save_sample(train / f"spoof/2D-Print-Photo/{subject:06}/000001.jpg", True)
    for word, archive in {"Dev": "Dev-20230211", "Test": "Test_V2-20230223"}.items():
        root, names = folder / f"CVPR2023-Anti_Spoof-Challenge-ReleaseData-{archive}", ["000002.jpg", "000001.jpg"]
        save_lines(root / f"{word}.txt", names)
        for number, name in enumerate(names):
            save_sample(root / "data" / name, number)
    return folder


def cefa(folder, dev_labels=True):
    """Two protocols. Train lists frames, and dev and test list folders of three."""

    def save_frames(video, is_attack):
        for frame in range(1, 4):
            for modality in ("profile", "depth", "ir"):
                save_face(folder / video / modality / f"{frame:04}.jpg", is_attack)

    for protocol in (1, 2):
        videos = {f"train/{protocol}_{person:03}_1_1_{pai}": pai == 1 for person in range(4) for pai in (1, 3)}
        for video, is_live in videos.items():
            save_frames(video, not is_live)
        lines = (f"{video}/profile/{frame:04}.jpg {int(live)}" for video, live in videos.items() for frame in (1, 2, 3))
        save_lines(folder / f"4@{protocol}_train.txt", lines)
        for split in ("dev", "test"):
            videos = [f"{split}/{protocol:03}{number:03}" for number in range(4)]
            for number, video in enumerate(videos):
                save_frames(video, number % 2)
            save_lines(folder / f"4@{protocol}_{split}_res.txt", videos)
            if split == "dev" and dev_labels:
                lines = [f"{video} {1 - number % 2}" for number, video in enumerate(videos)]
                save_lines(folder / f"4@{protocol}_dev_ref.txt", reversed(lines))
    return folder


def hifimask(folder):
    """Val has no labels, and its names are those of test too."""
    train = {f"train/2_{person}_{kind}_1_4_4/0008.png": int(not kind) for person in range(5) for kind in (0, 1)}
    for path, is_live in train.items():
        save_face(folder / "phase1" / path, not is_live)
    save_lines(folder / "phase1/train_label.txt", (f"{path} {label}" for path, label in train.items()))
    for phase, split in {"phase1": "val", "phase2": "test"}.items():
        save_lines(folder / phase / f"{split}.txt", alternating(folder / phase / split, ["0001.png", "0002.png"]))
    return folder


def uniattack(folder):
    """Paths repeat between the protocols."""
    for protocol in ("p1", "p2.1", "p2.2"):
        for split in ("train", "dev", "test"):
            paths = alternating(folder / protocol, [f"{split}/{number:06}.jpg" for number in range(4)])
            if split != "train":
                save_lines(folder / protocol / f"{split}.txt", paths)
            if split != "test":
                lines = (f"{path} {number % 2}" for number, path in enumerate(paths))
                save_lines(folder / protocol / f"{split}_label.txt", lines)
    return folder


def uniattack_plus(folder, test_images=True):
    for split in ("train", "val", "test"):
        paths = [f"Data-{split}/{number:05}.png" for number in range(4)]
        if test_images or split != "test":
            alternating(folder, paths)
        codes = [""] * 4 if split == "test" else [" 0_0_0", " 1_0_1", " 0_0_0", " 2_1_0"]
        save_lines(folder / f"Protocol-{split}.txt", map("".join, zip(paths, codes, strict=True)))
    return folder


def re_release(folder, name="CASIA_SuHiFiMask"):
    """Protocol 3, with several codes of attack, and a test list that repeats a line."""
    for split in ("train", "dev", "test"):
        videos = {f"{name}/Data/{split}/{number}": code for number, code in enumerate([0, 3, 0, 9])}
        images = {f"{video}/{frame}.jpg": code for video, code in videos.items() for frame in (1, 2)}
        for path, code in images.items():
            save_face(folder / path, code)
        for unit, listed in {"image": images, "video": videos}.items():
            lines = [f"{path} {code}" for path, code in listed.items()]
            save_lines(folder / name / f"protocol/{name}@p3_{unit}_{split}.txt", lines + lines[:1] * (split == "test"))
    return folder / name


def zalo(folder, clips=24):
    def save_clips(videos, count):
        videos.mkdir(parents=True)
        for number in range(count):
            frames = [face("print" if number % 2 else "", RNG) for _ in range(3)]
            write_video(videos / f"{number}.mp4", frames, [0, 40, 80])
        return [f"{number}.mp4" for number in range(count)]

    lines = (f"{name},{1 - number % 2}" for number, name in enumerate(save_clips(folder / "train/videos", clips)))
    save_lines(folder / "train/label.csv", ["fname,liveness_score", *lines])
    names = save_clips(folder / "public_test/public/videos", 6)
    save_lines(folder / "sample_submission.csv", ["fname,liveness_score", *(f"{name},0" for name in reversed(names))])
    return folder


def kaggle(folder, images=48, live_target=0, scores="liveness_score"):
    """Ids lack their folder and their suffix, and repeat between train and test. Odd ones are attacks."""
    train, test = ([f"{number:04}" for number in range(count)] for count in (images, 8))
    alternating(folder / "train_images", [f"{name}.png" for name in train])
    alternating(folder / "test_images", [f"{name}.png" for name in test])
    save_lines(
        folder / "train.csv", ["image_id,target", *(f"{name},{(int(name) + live_target) % 2}" for name in train)]
    )
    save_lines(folder / "sample_submission.csv", [f"image_name,{scores}", *(f"{name},0.5" for name in test[::-1])])
    return folder
