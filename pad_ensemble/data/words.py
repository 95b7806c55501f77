"""The words that people use for classes and splits, and the ones that we use."""

import re

from pad_ensemble.core.roles import source_and_role, split_of

LABEL_WORDS = {
    **dict.fromkeys(["live", "living", "real", "genuine", "bonafide", "bona fide", "bona-fide", "bona_fide"], "live"),
    **dict.fromkeys(["attack", "attacks", "spoof", "spoofs", "fake", "fakes"], "attack"),
}
# These name a class too, but a folder needs one of the other class beside it to show that it is meant so.
FURTHER_LABEL_WORDS = {
    **dict.fromkeys(["alive", "lives", "reals", "client", "clients", "authentic", "bona"], "live"),
    **dict.fromkeys(["imposter", "impostor", "imposters", "impostors", "spoofed", "spoofing", "forged"], "attack"),
    **dict.fromkeys(["print", "prints", "printed", "printout", "printouts", "replay", "replays", "cutout"], "attack"),
}
# Beside one of these, `real` tells of the instrument of an attack, as in `real_mask`.
INSTRUMENTS = {
    "mask",
    "masks",
    "paper",
    "screen",
    "display",
    "monitor",
    "silicone",
    "latex",
    "mannequin",
    "wax",
    "doll",
}
NEGATIONS = {"not", "non", "no"}
OTHER_CLASS = {"live": "attack", "attack": "live"}
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "devel"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
FURTHER_SPLIT_WORDS = {"development": "val", "evaluation": "test", "eval": "test"}
# Organisers hold back val's labels. It is then a split to submit, and the val to fit on is made from train.
PUBLIC_VAL = "public-val"
WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_in(name: str) -> list[str]:
    """`ClientFace`, `client_face` and `client-face-2` have the same two."""
    return [word.casefold() for word in WORDS.findall(name)]


def class_named_in(name: str) -> str:
    """`live` for `ClientFace` or `not_spoof`, `attack` for `fake_part`, and "" for a name that says neither or both."""
    if name.casefold() in LABEL_WORDS:
        return LABEL_WORDS[name.casefold()]
    words, meanings = words_in(name), LABEL_WORDS | FURTHER_LABEL_WORDS
    classes = {
        OTHER_CLASS[meanings[word]] if before in NEGATIONS else meanings[word]
        for before, word in zip(["", *words], words, strict=False)
        if word in meanings and before != "anti"
    }
    if "live" in classes and INSTRUMENTS.intersection(words):
        return ""
    return classes.pop() if len(classes) == 1 else ""


def split_named_in(name: str) -> str:
    """`train` for `SET_training` or `train_images`, and "" for a name that says no split, or several."""
    meanings = SPLIT_WORDS | FURTHER_SPLIT_WORDS
    splits = {meanings[word] for word in words_in(name) if word in meanings}
    return splits.pop() if len(splits) == 1 else ""


def split_name(word: str) -> str:
    """`Validation` and `dev` are both `val`. Any other name only loses its capitals."""
    return SPLIT_WORDS.get(word.casefold(), word.casefold())


def full_split_name(text: str) -> str:
    """`split_name`, where a source's name may stand in front, as in `kiosk/dev`."""
    source, role = source_and_role(text)
    return split_of(source, split_name(role))
