import csv
import gzip
import io
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pad_ensemble as pad
from pad_ensemble.data.boxes import read_boxes
from pad_ensemble.data.readers import read_source
from pad_ensemble.data.score_tables import ScoreReader
from pad_ensemble.data.tables import read_list

read_scores = ScoreReader().scores

seeded = settings(max_examples=60, derandomize=True, deadline=None)
MANIFEST = "path,label,subject,split,x,y,w,h\nd/é 1.jpg,live,004,train,10.5,-2,30,40\nd/2.jpg,attack,005,val,1,2,3,4\n"
SAVED_AS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace("10.5", "10,5"),
    "title and blank rows": lambda text: 'Faces, "May\n\n' + text.replace("\n", "\n\n,,,\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "letter case": lambda text: text.replace("path,label", "File Name,LABEL").replace("live", "Real"),
    "other words": lambda text: text.replace("attack", "spoof").replace("val", "Dev"),
    "backslashes": lambda text: text.replace("/", "\\"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "row index": lambda text: "," + text.replace("\nd", "\n7,d"),
    "typographic minus": lambda text: text.replace("-", "\N{MINUS SIGN}"),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def samples(file, **options):
    return read_source(file, pad.ReadOptions(**options))[1].samples


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(save, tmp_path, way):
    assert samples(save(SAVED_AS[way](MANIFEST))).drop(columns="id").to_dict("list") == {
        "path": [f"{tmp_path.as_posix()}/d/é 1.jpg", f"{tmp_path.as_posix()}/d/2.jpg"],
        "label": ["live", "attack"],
        "subject": ["004", "005"],
        "split": ["train", "val"],
        "box": ["10 -2 30 40", "1 2 3 4"],
    }


@pytest.mark.parametrize("separator", [" ", "\t", ",", "; "])
def test_a_bare_list_may_have_labels_but_digits_need_explaining(save, separator):
    file = save(f"\na, b.jpg{separator}1\nc.PNG{separator}0\n", "list.txt")
    assert samples(file, live_label=1)[["id", "label"]].to_numpy().tolist() == [
        ["a, b.jpg", "live"],
        ["c.PNG", "attack"],
    ]
    with pytest.raises(pad.PadError, match="live_label=0"):
        samples(file)


@pytest.mark.parametrize("line", ["a b", " a  b ", "a\tb\t", "a,b", "a, b", "a;b;"])
def test_a_list_is_split_at_whatever_separates_it(save, line):
    assert read_list(save(f"\n{line}\n\n{line}")).to_dict("index") == {2: {0: "a", 1: "b"}, 4: {0: "a", 1: "b"}}


def test_only_frames_get_a_number_in_their_id(save):
    assert samples(save("path,frame\na.avi,3\nb.jpg,\n"))["id"].tolist() == ["a.avi#3", "b.jpg"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("path,label\n", "has no rows"),
        ("path,label\na.jpg,live\n".encode("utf-16"), "not UTF-8"),
        ("Title\npath,label\na.jpg,live\n\nb,c.jpg,live\n", "line 5, has a row with too many cells"),
        ("path,label\nb,c.jpg,live\n", "too many cells"),
        ('path,label\n"a.jpg,live\nb.jpg,live\n', "unclosed quote"),
        ("path,label\na.jpg,live\n\nb.jpg,lve\n", "line 4: unknown label 'lve'"),
        ("path,Label,label\na.jpg,live,live\n", "more than one column named label"),
        ("path,label\n,live\n", "line 2: column path should hold a file name"),
        ("path,depth\na.jpg,b\0.png\n", "NUL bytes"),
        ("one,two\na.jpg,b.jpg\n", "cannot be told which of one, two"),
    ],
)
def test_a_flawed_manifest_is_refused_with_its_cause(save, content, message):
    with pytest.raises(pad.PadError, match=f"table.csv.*{message}"):
        samples(save(content))


def test_boxes_by_their_corners(save):
    assert read_boxes(save("Image,x1,y1,x2,y2\nd\\a.jpg,-3,4,50,60.5\nb.jpg,,,,\n")) == {
        "d/a.jpg": "-3 4 53 56",
        "b.jpg": "",
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg;1,100;2;30;40", "'1,100' may mark decimals or thousands"),
        ("a.jpg;1.100;2,5;30;40", "one decimal mark"),
        ("a.jpg;1;2;;40", "four finite numbers"),
        ("a.jpg;0.1;0.2;0.5;0.5", "in pixels"),
    ],
)
def test_doubtful_boxes_are_not_guessed_at(save, row, message):
    with pytest.raises(pad.PadError, match=message):
        read_boxes(save(f"path;x;y;w;h\n{row}\n"))


def test_a_gzip_that_is_cut_short_and_a_folder_are_refused(save, tmp_path):
    with pytest.raises(pad.PadError, match="cannot be read"):
        read_scores(save(gzip.compress(b"id,a\nx,0.5\n")[:-9], "scores.csv.gz"))
    with pytest.raises(pad.PadError, match="is a folder"):
        read_scores(tmp_path)


ids = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=8).filter(
    lambda id_: id_ == id_.strip()
)


@seeded
@given(
    st.dictionaries(ids, st.floats(allow_nan=False, allow_infinity=False, min_value=-0.99), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "Results\n\n"]),
)
def test_ids_and_scores_survive_any_dialect(tmp_path_factory, scores, separator, mark, line_end, start):
    scores = {"first": 0.5} | scores  # It shows which the decimal mark is.
    text, file = io.StringIO(), tmp_path_factory.getbasetemp() / "dialect.csv"
    rows = [(id_, repr(score).replace(".", mark)) for id_, score in scores.items()]
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([("id", "net"), *rows])
    file.write_bytes((start + text.getvalue()).encode())
    table = read_scores(file)
    assert list(zip(table.samples["id"], table.scores("net"), strict=True)) == list(scores.items())


PIECES = ["id", "path", "label", "x,y,w,h", "is_bonafide", "a.jpg", "live", "0.5", "1", *',,;\t "\n\n\r\0é']


@settings(seeded, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_rows_or_a_message_that_names_the_file(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "jumble.txt"
    file.write_bytes(text.encode())
    for read in (samples, read_boxes, lambda file: read_scores(file).samples):
        try:
            assert len(read(file)) > 0
        except pad.PadError as error:
            assert "jumble.txt" in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_tables_past_the_limits_are_refused_under_a_memory_cap(save):
    def packed(header, block, times):
        return gzip.compress(header) + gzip.compress(block) * times

    wide = ",".join(["id", *map(str, range(4000))]).encode() + b"\n"
    files = {
        "20,000,000 lines": save(packed(b"id,a\n", b"\n" * 2**20, 1500), "lines.csv.gz"),
        "250,000,000 cells": save(packed(wide, b"x\n" * 2**19, 4), "cells.csv.gz"),
        "1 MiB in a line": save(packed(b"id,a\n", b"x" * 2**20, 1500), "line.csv.gz"),
        "the limit is 4,096": save("x " * 5000, "columns.txt"),
        "2 GiB of text": save("id,a\n" + "x,1\n" * 2**19, "large.csv"),
    }
    with files["2 GiB of text"].open("r+b") as sparse:
        sparse.truncate(3 << 30)
    program = """
import pathlib, resource, sys
from pad_ensemble.data.score_tables import PadError, ScoreReader
in_use = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (100 << 20),) * 2)
for name in sys.argv[1:]:
    try:
        ScoreReader().scores(pathlib.Path(name))
    except PadError as error:
        print(error)
"""
    ran = subprocess.run([sys.executable, "-c", program, *files.values()], capture_output=True, text=True, timeout=60)
    files["2 GiB of text"].unlink()
    assert ran.returncode == 0, ran.stderr
    for limit, message in zip(files, ran.stdout.splitlines(), strict=True):
        assert limit in message
