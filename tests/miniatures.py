"""Tiny data sets in the layouts of the real ones. Each function fills a folder and returns what `prepare` takes.

The faces are synthetic, and attacks carry the halftone or moiré of `synthetic_face`, so members can learn from them.
"""

import json

import cv2
import numpy as np

from pad_ensemble.data.synthetic import synthetic_face

SIDE = 64
# Where `scene` puts the face, as left, top, right, bottom. On CelebA-Spoof's grid that is 56 28 128 64.
FACE_BOX = (28, 28, 92, 92)
SCENE_SIZE = (224, 112)


def save(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        file.write_text(content, encoding="utf-8")
    else:
        pixels = content[..., ::-1] if content.ndim == 3 else content
        quality = [cv2.IMWRITE_JPEG_QUALITY, 98] if file.suffix == ".jpg" else []
        file.write_bytes(cv2.imencode(file.suffix, pixels, quality)[1].tobytes())


def save_lines(file, lines):
    save(file, "".join(f"{line}\n" for line in lines))


def face(kind, rng):
    """`kind` is "" (live), "print" or "replay"."""
    while len(pixels := synthetic_face(rng.uniform(0.5, 0.8) * np.array([1, 0.8, 0.65]), kind, rng)) < SIDE:
        pass
    start = (len(pixels) - SIDE) // 2
    return pixels[start : start + SIDE, start : start + SIDE]


def scene(kind, rng):
    """A face on a plain ground, which is lighter behind attacks."""
    pixels = np.full((*SCENE_SIZE, 3), 170 if kind else 90, np.uint8)
    left, top, right, bottom = FACE_BOX
    pixels[top:bottom, left:right] = face(kind, rng)
    return pixels


def celeba_spoof(folder, images=8):
    """10 subjects in train and 4 in test, with `images` each, and every known flaw of the download."""
    root, rng = folder / "CelebA_Spoof", np.random.default_rng(0)
    metas = {"train": {}, "test": {}}
    people = [("train", subject) for subject in range(1, 11)] + [("test", subject) for subject in range(10, 14)]
    for number, (split, subject) in enumerate(person for person in people for _ in range(images)):
        is_attack, attack_type = number % 2, number // 2 % 10 + 1
        # The second image of all is a spoof that is filed as live.
        stem = f"Data/{split}/{subject}/{'spoof' if is_attack and number != 1 else 'live'}/{number:06}"
        path = stem + (".jpg" if split == "train" else ".png")
        save(root / path, scene(("replay" if 7 <= attack_type <= 9 else "print") if is_attack else "", rng))
        flawed = {2: "", 3: "56 -5 128 97 0.997\n", 4: "56 28 1 1 0.6\n", 5: "no face\n", 6: None}
        if (box := flawed.get(number, "56 28 128 64 0.9970805\n")) is not None:
            save(root / f"{stem}_BB.txt", box)
        attributes = [int(place % 3 == subject % 3) for place in range(40)]
        metas[split][path] = [*[0] * 40, attack_type, subject % 4 + 1, 1, 1] if is_attack else [*attributes, 0, 0, 0, 0]
    save(root / "Data/train_2/1/live/999999.jpg", "broken")

    def save_protocol(name, held_out):
        for split, entries in metas.items():
            kept = {
                path: values
                for path, values in entries.items()
                if not (held_out and values[43]) or (values[40] in held_out) == (split == "test")
            }
            save(root / "metas" / name / f"{split}_label.json", json.dumps(kept))
            save_lines(root / "metas" / name / f"{split}_label.txt", (f"{path} {kept[path][43]}" for path in kept))

    save_protocol("intra_test", ())
    save_protocol("protocol1", (3, 4, 7))
    for quality, held_out in {"high": (1, 2), "middle": (5, 6), "low": (8, 9)}.items():
        save_protocol(f"protocol2/test_on_{quality}_quality_device", held_out)
    return root


def celeba_spoof_challenge(folder, images=12):
    """The challenge's list of cropped faces, without labels. Every second one is an attack."""
    rng, names = np.random.default_rng(1), [f"{494405 + number}.png" for number in range(images)]
    for number, name in enumerate(names):
        save(folder / name, face("print" if number % 2 else "", rng)[:, : 48 + number])
    save_lines(folder / f"challenge_test_path_crop_{images}.txt", names)
    return folder / f"challenge_test_path_crop_{images}.txt"


def _save_modalities(root, colour_path, is_live, rng):
    """A live face is round in depth and bright in IR. The three images differ in size, as the real ones do."""
    y, x = np.mgrid[-1:1:56j, -1:1:56j]
    depth = 120 + (90 * (1 - x**2 - y**2).clip(0) if is_live else 30 * x) + rng.normal(0, 6, x.shape)
    infrared = rng.normal(140 if is_live else 90, 12, (48, 48))
    images = {"color": face("" if is_live else "print", rng), "depth": depth, "ir": infrared}
    paths = [colour_path.replace("color", name) for name in images]
    for path, pixels in zip(paths, images.values(), strict=True):
        save(root / path, pixels.clip(0, 255).astype(np.uint8))
    return paths


def _clips(top, subjects, frames):
    for subject in subjects:
        for part, clip in [("real", "real"), ("fake", "04_en_b" if subject % 2 else "05_enm_s")]:
            for frame in range(frames):
                yield f"{top}/{part}_part/CLKJ_AS{subject:04}/{clip}.rssdk/color/{frame + 1:03}.jpg", part == "real"


def casia_surf(folder, frames=4, private=True):
    """The 2019 challenge: 8 subjects in train, and 24 samples each in val and test. `private` adds their labels."""
    root, rng = folder / "CASIA-SURF", np.random.default_rng(2)

    def lines(samples):
        return [(" ".join(_save_modalities(root, path, is_live, rng)), int(is_live)) for path, is_live in samples]

    train = lines(_clips("Training", range(8), frames))
    save_lines(root / "train_list.txt", (f"{paths} {label}" for paths, label in train))
    for split, top in {"val": "Val", "test": "Testing"}.items():
        listed = lines((f"{top}/0000/{number:06}-color.jpg", number % 2 == 0) for number in range(24))
        save_lines(root / f"{split}_public_list.txt", (paths + " " * (split == "val") for paths, _ in listed))
        if private:
            save_lines(root / f"{split}_private_list.txt", (f"{paths} {label}" for paths, label in listed))
    return root


def casia_surf_re_release(folder, frames=3):
    """6 subjects in train, 3 in dev and 3 in test. Only colour images are listed, and 0 means live."""
    rng = np.random.default_rng(3)
    for split, top, subjects in [
        ("train", "Train", range(6)),
        ("dev", "Val", (6, 7, 8)),
        ("test", "Test", (9, 10, 11)),
    ]:
        clips = _clips(f"CASIA_SURF/Data/{top}", subjects, frames)
        lines = [f"{_save_modalities(folder, path, is_live, rng)[0]} {int(not is_live)}" for path, is_live in clips]
        save_lines(folder / f"CASIA_SURF/protocol/CASIA_SURF@p1_image_{split}.txt", lines)
    return folder / "CASIA_SURF"


def wfas(folder, images=4, dev_labels=True):
    """8 live and 8 attack subjects in train, 24 samples in dev, and 16 in test, which has no labels."""
    root, rng = folder / "WFAS", np.random.default_rng(4)
    left, top, right, bottom = FACE_BOX

    def save_sample(path, kind):
        save(root / path, scene(kind, rng))
        points = [(left, top), (right, bottom), (50, 54), (70, 54), (60, 64), (52, 76), (68, 76)]
        save_lines((root / path).with_suffix(".txt"), (f"{x} {y}" for x, y in points))

    groups = [("living", "", 8), ("spoof/2D-Print-Photo", "print", 4), ("spoof/2D-Display-Phone", "replay", 4)]
    for group, kind, subjects in groups:
        for subject in range(subjects):
            for number in range(images):
                save_sample(f"Train/{group}/{subject + 1:06}/{number + 1:06}.jpg", kind)
    for split, count in {"dev": 24, "test": 16}.items():
        kinds = {f"{split}/{number + 1:06}.jpg": ("", "print", "", "replay")[number % 4] for number in range(count)}
        for path, kind in kinds.items():
            save_sample(path.capitalize(), kind)
        save_lines(root / f"{split}.txt", kinds)
        if split == "dev" and dev_labels:
            save_lines(root / "dev_label.txt", (f"{path} {int(not kind)}" for path, kind in kinds.items()))
    return root


def oulu_npu(folder, frames=8):
    """Two users in each split, on two phones, with a live, a print and a replay video each. Protocols 1 and 3."""
    root, rng = folder / "OULU-NPU", np.random.default_rng(5)
    for word, users in {"Train": (1, 2), "Dev": (21, 22), "Test": (36, 37)}.items():
        lines = {}
        for phone, user, file in ((phone, user, file) for phone in (1, 2) for user in users for file in (1, 2, 4)):
            name, kind = f"{phone}_1_{user:02}_{file}", {1: "", 2: "print", 4: "replay"}[file]
            stem = root / f"{word}_files" / name
            # No face is found in the first frame.
            save_lines(stem.with_suffix(".txt"), ["0,0,0,0,0", *(f"{n},50,52,70,52" for n in range(1, frames))])
            video = cv2.VideoWriter(f"{stem}.avi", cv2.VideoWriter.fourcc(*"FFV1"), 25, SCENE_SIZE[::-1])
            for _ in range(frames):
                video.write(np.ascontiguousarray(scene(kind, rng)[..., ::-1]))
            video.release()
            lines[name] = f"{'+1' if not kind else '-2' if (word, kind) == ('Test', 'replay') else '-1'},{name}"
        save_lines(root / f"Protocols/Protocol_1/{word}.txt", lines.values())
        for fold in (1, 2):
            kept = (line for name, line in lines.items() if name.startswith(f"{fold}_") == (word == "Test"))
            save_lines(root / f"Protocols/Protocol_3/{word}_{fold}.txt", kept)
    return root
