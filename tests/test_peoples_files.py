"""Lists, trees and tables as other people make them."""

import json
from pathlib import Path

import contests
import numpy as np
import pandas as pd
import pytest
from miniatures import save, save_lines
from steps import imported, score_table

import pad_ensemble as pad
from pad_ensemble.data.readers import read_source


@pytest.fixture
def tree(tmp_path):
    def make(*names):
        for name in names:
            save(tmp_path / "data" / name, np.zeros((100, 200, 3), np.uint8))
        return tmp_path / "data"

    return make


@pytest.fixture
def work(tmp_path):
    return pad.Workspace(tmp_path / "work")


def samples_of(source, **options):
    return read_source(source, pad.ReadOptions(**options))[1].samples


def listed(folder, *lines, name="list.csv"):
    save_lines(folder / name, lines)
    return folder / name


def import_file(work, file, split="val", **options):
    pad.import_scores(work, file, split, pad.ImportOptions(**{"higher": "attack"} | options))
    return pad.score_table(work, split)


class TestFolders:
    @pytest.mark.parametrize(
        ("live", "attack"),
        [
            ("ClientFace", "ImposterFace"),
            ("ClientRaw", "ImposterRaw"),
            ("real_faces", "fake_faces"),
            ("live", "not_live"),
            ("non-spoof", "spoof"),
            ("real", "replay"),
        ],
    )
    def test_classes_go_by_other_words(self, tree, live, attack):
        samples = samples_of(tree(f"{live}/0001/a.png", f"{attack}/0001/a.png")).set_index("id")
        assert samples["label"].to_dict() == {f"{live}/0001/a.png": "live", f"{attack}/0001/a.png": "attack"}
        assert set(samples["subject"]) == {"0001"}

    def test_a_telling_word_alone_is_no_class(self, tree):
        assert set(samples_of(tree("client_1/a.png", "client_2/a.png"))["label"]) == {""}

    def test_numbered_classes_take_the_live_one_from_the_user(self, tree):
        samples = samples_of(tree("80x80/0/a.png", "80x80/1/a.png", "80x80/2/a.png"), live_label=1)
        assert samples["label"].tolist() == ["attack", "live", "attack"]

    def test_classes_in_any_language_take_the_live_one_from_the_user(self, tree):
        assert samples_of(tree("asli/a.png", "palsu/a.png"), live_label="asli")["label"].tolist() == ["live", "attack"]

    def test_an_unlabelled_folder_is_no_class_for_lying_as_deep(self, tree):
        samples = samples_of(tree("test/unknown/a.png", "train/0/a.png", "train/1/a.png"), live_label=1)
        assert samples["label"].tolist() == ["", "attack", "live"]

    def test_numbered_classes_are_never_guessed(self, tree, work):
        with pytest.raises(pad.PadError, match="name the live one with `live_label`"):
            pad.prepare(work, tree("0/a.png", "1/a.png"))

    def test_a_number_at_two_depths_is_refused(self, tree):
        with pytest.raises(pad.PadError, match="several depths"):
            samples_of(tree("0/1/a.png", "1/1/a.png"), live_label=1)

    def test_a_wrapping_folder_is_no_subject(self, tree):
        assert "subject" not in samples_of(tree("top/dataset/train/real/a.png", "top/dataset/train/fake/a.png"))

    def test_people_are_found_within_a_wrapping_folder(self, tree):
        files = [f"top/dataset/{label}/{person}/a.png" for label in ("fake", "real") for person in ("anna", "ben")]
        assert samples_of(tree(*files))["subject"].tolist() == ["anna", "ben"] * 2

    @pytest.mark.parametrize("wrapper", ["train", "dev", "test/train"])
    def test_a_wrapping_folder_that_is_named_like_a_split_hides_none(self, tree, wrapper):
        samples = samples_of(tree(*(f"{wrapper}/{split}/live/a.png" for split in ("test", "train", "val"))))
        assert samples["split"].tolist() == ["test", "train", "val"]

    def test_a_person_who_is_named_like_a_split_stays_in_theirs(self, tree):
        assert set(samples_of(tree("train/live/dev/a.png", "train/live/anna/a.png"))["split"]) == {"train"}

    @pytest.mark.parametrize(("attack", "live"), [("0", "1"), ("fake", "real")])
    def test_a_wrapping_folder_that_is_named_like_a_class_is_none(self, tree, attack, live):
        samples = samples_of(tree(f"spoof/train/{attack}/a.png", f"spoof/train/{live}/a.png"), live_label=1)
        assert samples["label"].tolist() == ["attack", "live"]

    def test_a_tree_of_one_class_keeps_it(self, tree):
        assert set(samples_of(tree("spoof/print/a.png", "spoof/replay/a.png"))["label"]) == {"attack"}

    def test_a_real_mask_is_not_live(self, tree):
        samples = samples_of(tree("print/a.png", "real/a.png", "real_mask/a.png"), live_label="real")
        assert samples["label"].tolist() == ["attack", "live", "attack"]

    @pytest.mark.parametrize(("attack", "live"), [("False", "True"), ("00", "01")])
    def test_the_live_label_is_a_code_however_its_folder_spells_it(self, tree, attack, live):
        assert samples_of(tree(f"{attack}/a.png", f"{live}/a.png"), live_label=1)["label"].tolist() == [
            "attack",
            "live",
        ]

    def test_a_live_label_that_names_no_folder_is_pointed_out(self, tree):
        _, manifest = read_source(tree("fake/a.png", "real/a.png"), pad.ReadOptions(live_label=1))
        assert manifest.notes == ["No class folder is named 1, so `live_label` is not used."]


class TestYolo:
    POINTS = ((0.4, 0.45), (0.6, 0.45), (0.5, 0.5), (0.42, 0.58), (0.58, 0.58))

    @pytest.mark.parametrize("point", ["{} {}", "{} {} 2", "-1 -1"])
    def test_landmarks_leave_the_box_as_it_is(self, tree, point):
        save(labels := tree("images/a.png") / "labels/a.txt", "0 0.5 0.5 0.5 0.25")
        plain = samples_of(tree(), live_label=0)["box"]
        save(labels, " ".join(["0 0.5 0.5 0.5 0.25", *(point.format(*each) for each in self.POINTS)]))
        assert samples_of(tree(), live_label=0)["box"].equals(plain)

    def test_an_outline_of_as_many_numbers_gives_the_box_around_it(self, tree):
        save(labels := tree("images/a.png") / "labels/a.txt", "0 0.5 0.5 0.5 0.5")
        plain = samples_of(tree(), live_label=0)["box"]
        save(labels, "0 0.25 0.25 0.5 0.25 0.75 0.25 0.75 0.5 0.75 0.75 0.5 0.75 0.25 0.75")
        assert samples_of(tree(), live_label=0)["box"].equals(plain)

    def test_a_live_label_that_is_one_classs_name_and_anothers_number_is_refused(self, tree):
        save(tree("images/a.png") / "labels/a.txt", "0 0.2 0.5 0.2 0.4\n")
        save(tree() / "data.yaml", "names: ['1', '2']\n")
        with pytest.raises(pad.PadError, match="name of one class and the number of another"):
            samples_of(tree(), live_label=1)

    @pytest.mark.parametrize(("images", "labels"), [("valid/images", "valid/labels"), ("images/val", "labels/val")])
    def test_boxes_become_pixels_and_classes_go_by_their_names(self, tree, work, images, labels):
        root = tree(f"{images}/a.png", f"{images}/b.png")
        save(root / "data.yaml", "nc: 2\nnames: ['fake', 'real']\n")
        save(root / labels / "a.txt", "1 0.29 0.45 0.3 0.5\n")
        save(root / labels / "b.txt", "0 0.29 0.45 0.3 0.5\n")
        split = pad.prepare(work, root, options=pad.PrepareOptions(margin=10)).splits["val"]
        assert work.splits.rows(split)["label"].tolist() == ["live", "attack"]
        assert work.splits.store(split).faces(0, ["rgb"])["rgb"].box == (28, 20, 88, 70)

    def test_each_face_of_an_image_is_a_sample(self, tree):
        save(tree("images/a.png") / "labels/a.txt", "0 0.2 0.5 0.2 0.4\n1 0.7 0.5 0.2 0.4\n")
        samples = samples_of(tree(), live_label=0)
        assert samples[["id", "label"]].to_numpy().tolist() == [
            ["images/a.png#1", "live"],
            ["images/a.png#2", "attack"],
        ]

    def test_classes_without_names_are_never_guessed(self, tree):
        save(tree("images/a.png") / "labels/a.txt", "0 0.2 0.5 0.2 0.4\n")
        with pytest.raises(pad.PadError, match="disagree on which means live"):
            samples_of(tree())

    def test_a_box_in_pixels_is_refused_by_its_line(self, tree):
        save(tree("images/a.png") / "labels/a.txt", "0 20 50 20 40\n")
        with pytest.raises(pad.PadError, match=r"a\.txt, line 1"):
            samples_of(tree(), live_label=0)

    def test_roboflows_table_of_classes(self, tree):
        listed(
            tree("train/a.png", "train/b.png") / "train",
            "filename, fake, real",
            "a.png, 0, 1",
            "b.png, 1, 0",
            name="_classes.csv",
        )
        assert samples_of(tree())[["label", "split"]].to_numpy().tolist() == [["live", "train"], ["attack", "train"]]


class TestManifests:
    def test_ids_that_have_lost_their_leading_zeros_find_their_files(self, tree):
        samples = samples_of(listed(tree("0007.png", "1234.png"), "id,label", "7,live", "1234,attack"))
        assert [Path(path).name for path in samples["path"]] == ["0007.png", "1234.png"]

    def test_the_codes_that_are_offered_are_those_of_the_table(self, tree):
        with pytest.raises(pad.PadError, match="live_label=1 or live_label=2"):
            samples_of(listed(tree("a.png", "b.png"), "path,label", "a.png,1", "b.png,2"))

    def test_nan_among_codes_is_named_by_its_line(self, tree):
        with pytest.raises(pad.PadError, match=r"line 3: unknown label 'NaN'. Correct"):
            samples_of(listed(tree("a.png", "b.png"), "path,target", "a.png,1", "b.png,NaN"), live_label=1)

    def test_ids_without_folder_or_suffix_find_the_images_of_their_own_split(self, tmp_path):
        download = contests.kaggle(tmp_path, images=8)
        train, test = samples_of(download / "train.csv", live_label=0), samples_of(download / "sample_submission.csv")
        assert (train["id"].iloc[1], train["label"].iloc[1]) == ("0001", "attack")
        assert {Path(path).parent.name for path in train["path"]} == {"train_images"}
        assert {Path(path).parent.name for path in test["path"]} == {"test_images"}
        assert set(test["label"]) == {""}

    def test_two_folders_that_hold_the_names_are_never_chosen_between(self, tree):
        with pytest.raises(pad.PadError, match="Choose with root="):
            samples_of(listed(tree("one/a.png", "two/a.png"), "id,label", "a,live"))

    def test_the_folder_of_another_split_is_never_taken(self, tree):
        file = listed(tree("train/a.png"), "id", "a", name="test.csv")
        assert not Path(samples_of(file)["path"].item()).exists()

    def test_an_id_that_may_mean_two_files_is_refused(self, tree):
        with pytest.raises(pad.PadError, match=r"may mean any of a\.jpg, a\.png"):
            samples_of(listed(tree("a.png", "a.jpg"), "id,label", "a,live"))

    def test_a_target_is_never_guessed(self, tmp_path, work):
        with pytest.raises(pad.PadError, match=r"Column target .* live_label=0 or live_label=1"):
            pad.prepare(work, contests.kaggle(tmp_path / "d", images=4) / "train.csv")

    def test_columns_are_told_by_their_values(self, tree):
        samples = samples_of(listed(tree("a.png", "b.png"), "Bild;Klasse;Notiz", "a.png;real;x", "b.png;fake;y"))
        assert samples[["id", "label"]].to_numpy().tolist() == [["a.png", "live"], ["b.png", "attack"]]

    def test_columns_are_named_outright(self, tree, cli, work):
        file = listed(tree("a.png", "b.png"), "old,new,label,who,y2", "x.png,a.png,9,anna,0", "y.png,b.png,9,ben,1")
        names = [f"--column={each}" for each in ("path=new", "label=y2", "subject=who")]
        assert cli("prepare", file, "--split=test", *names, "--live-label=1", "--workspace", work.root).code == 0
        rows = work.splits.select("test").samples[["id", "label", "subject"]]
        assert rows.to_numpy().tolist() == [["a.png", "attack", "anna"], ["b.png", "live", "ben"]]

    def test_a_column_that_is_not_there_is_refused(self, tree):
        with pytest.raises(pad.PadError, match="Did you mean 'target'"):
            samples_of(listed(tree("a.png"), "path,target", "a.png,1"), columns={"label": "targt"})

    @pytest.mark.parametrize(
        ("name", "cells", "live_label"),
        [
            ("label", ["False", "TRUE"], 0),
            ("label", ["True", "false"], 1),
            ("label", ["+1", "-1"], 1),
            ("target", ["1.000e+00", "0.000e+00"], 1),
            ("label", ["0_0_0", "1_0_2"], "0_0_0"),
            ("is_live", ["True", "False"], None),
            ("is_spoof", ["0", "1"], None),
        ],
    )
    def test_labels_as_codes(self, tree, name, cells, live_label):
        file = listed(tree(), f"path,{name}", f"a.png,{cells[0]}", f"b.png,{cells[1]}")
        assert samples_of(file, live_label=live_label)["label"].tolist() == ["live", "attack"]

    def test_several_codes_of_attack_become_its_types(self, tree):
        samples = samples_of(listed(tree(), "a.png 0", "b.png 3", "c.png 9"), live_label=0)
        assert samples[["label", "attack_type"]].to_numpy().tolist() == [["live", ""], ["attack", "3"], ["attack", "9"]]

    @pytest.mark.parametrize(
        ("header", "cells", "live_label", "cause"),
        [
            ("label", "True False", None, "disagree on which means live"),
            ("label", "0 1 -1", 1, "if it means unknown"),
            ("label", "1 2", 0, "none is 0"),
            ("is_live", "0 1", 0, "so 0 means attack"),
        ],
    )
    def test_labels_that_are_in_doubt_are_refused(self, tree, header, cells, live_label, cause):
        file = listed(tree(), f"path,{header}", *(f"{row}.png,{cell}" for row, cell in enumerate(cells.split())))
        with pytest.raises(pad.PadError, match=cause):
            samples_of(file, live_label=live_label)

    @pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
    def test_a_manifest_need_not_be_text(self, tree, suffix):
        table = pd.DataFrame({"path": ["a.png", "b.png"], "label": [True, False], "subject": [7, None]})
        file = tree("a.png", "b.png") / f"list.{suffix}"
        (table.to_parquet if suffix == "parquet" else table.to_excel)(file)
        samples = samples_of(file, live_label=1)
        assert samples[["label", "subject"]].to_numpy().tolist() == [["live", "7"], ["attack", ""]]


class TestScores:
    def test_each_array_of_an_npz_is_a_column(self, work, tmp_path):
        table = score_table()
        np.savez(file := tmp_path / "val.npz", **{name: np.array(table[name].tolist()) for name in table})
        assert import_file(work, file)["good"].tolist() == table["good"].tolist()

    def test_a_series_is_one_member(self, work):
        imported(work, table := score_table())
        assert "other" in import_file(work, table.set_index("id")["good"].rename("other"))

    @pytest.mark.parametrize("suffix", ["parquet", "xlsx", "npy"])
    def test_a_table_need_not_be_text(self, work, tmp_path, suffix):
        table, file = score_table(), tmp_path / f"val.{suffix}"
        fields = table.to_records(index=False, column_dtypes={"id": "U4", "label": "U6"})
        {"parquet": table.to_parquet, "xlsx": table.to_excel, "npy": lambda file: np.save(file, fields)}[suffix](file)
        pd.testing.assert_frame_equal(import_file(work, file), table.set_index("id"), rtol=1e-14)

    @pytest.mark.parametrize("suffix", ["parquet", "xlsx", "npy"])
    def test_a_damaged_one_is_named(self, work, tmp_path, suffix):
        (file := tmp_path / f"val.{suffix}").write_text("id,score\na,0.5\n")
        with pytest.raises(pad.PadError, match=f"cannot be read as .{suffix}"):
            import_file(work, file)

    def test_a_pickled_array_is_never_loaded(self, work, tmp_path):
        np.save(file := tmp_path / "val.npy", np.array([{"a": 1}]), allow_pickle=True)
        with pytest.raises(pad.PadError, match="cannot be read"):
            import_file(work, file)

    def test_a_workbook_of_two_sheets_is_refused(self, work, tmp_path):
        with pd.ExcelWriter(file := tmp_path / "all.xlsx") as workbook:
            for name in ("val", "test"):
                score_table().to_excel(workbook, sheet_name=name)
        with pytest.raises(pad.PadError, match="has the sheets val, test"):
            import_file(work, file)

    @pytest.fixture
    def array(self, work, tmp_path):
        """Scores in the reverse of the split's order, and the list that says so."""
        imported(work, table := score_table(200))
        np.save(file := tmp_path / "net_val.npy", table["good"].to_numpy()[::-1])
        return file, listed(tmp_path, *table["id"][::-1])

    def test_an_array_takes_its_ids_from_a_list(self, work, array):
        table = import_file(work, array[0], ids=array[1])
        assert table["net"].equals(table["good"])

    def test_an_array_is_never_joined_by_position(self, work, array):
        with pytest.raises(pad.PadError, match="holds no ids"):
            import_file(work, array[0])

    def test_an_array_in_another_order_than_its_list_is_refused(self, work, array, tmp_path):
        with pytest.raises(pad.PadError, match="may follow another order"):
            import_file(work, array[0], ids=listed(tmp_path, *score_table(200)["id"].sample(frac=1, random_state=0)))

    def test_the_classes_of_one_model_are_not_taken_for_members(self, work, array):
        np.save(array[0], np.column_stack([1 - np.load(array[0]), np.load(array[0])]))
        with pytest.raises(pad.PadError, match="Choose one of column-0, column-1"):
            import_file(work, array[0], ids=array[1])

    def test_ids_and_labels_go_by_other_names(self, work, tmp_path):
        table = score_table()
        theirs = pd.DataFrame(
            {"video_id": [f"{row:03}" for row in table.index], "y_true": table.index % 2, "net": table["good"]}
        )
        theirs.to_csv(file := tmp_path / "val.csv", index=False)
        read = import_file(work, file, live_label=0)
        assert (read.index[1], list(read), read["label"].tolist()) == ("001", ["label", "net"], table["label"].tolist())

    def test_ids_without_their_suffix_join_those_with_it(self, work):
        table = score_table()
        imported(work, table.assign(id="val/" + table["id"] + ".jpg"))
        imported(work, table[::-1].rename(columns={"good": "same"}))
        assert pad.score_table(work, "val").eval("good == same").all()

    def test_ids_of_another_folder_never_join(self, work):
        table = score_table()
        imported(work, table.assign(id="val/" + table["id"]))
        with pytest.raises(pad.PadError, match="lacks 40 of the 40 ids"):
            imported(work, table.assign(id="test/" + table["id"]))

    def test_two_ids_never_take_one_score_for_lacking_their_folders(self, work):
        table = score_table()
        imported(work, table.assign(id=[f"{row % 2}/s{row // 2}" for row in table.index]))
        with pytest.raises(pad.PadError, match="lacks 40 of the 40 ids"):
            imported(work, table.drop(columns="label").rename(columns={"good": "other"}))

    def test_bobs_rows_of_one_test_label_are_a_videos_frames(self, work, tmp_path):
        rows = [f"1,v{row // 2},{row < 2},{'' if row < 2 else 'print'},{0.9 - row / 5:.1f}" for row in range(4)]
        file = listed(tmp_path, "claimed_id,test_label,is_bonafide,attack_type,score", *rows)
        table = import_file(work, file, higher="live")
        assert table[["video", "label"]].to_numpy().tolist() == [["v0", "live"]] * 2 + [["v1", "attack"]] * 2

    def test_bobs_older_files_have_four_columns(self, work, tmp_path):
        file = listed(tmp_path, "001 001 real/a 2.5", "001 attack/print attack/a -1.5", name="net.txt")
        table = import_file(work, file, higher="live", scale="raw")
        assert table.to_numpy().tolist() == [["live", "001", "", -2.5], ["attack", "001", "print", 1.5]]

    def test_celeba_spoofs_json_gives_the_labels(self, work, tmp_path):
        table = score_table()
        entries = {name: [0] * 43 + [int(label == "attack")] for name, label in table[["id", "label"]].to_numpy()}
        (labels := tmp_path / "test_label.json").write_text(json.dumps(entries))
        imported(work, table.drop(columns="label"), labels=labels)
        assert pad.score_table(work, "val")["label"].tolist() == table["label"].tolist()

    def test_our_own_json_submission_is_imported(self, work, tmp_path):
        imported(work, score_table())
        pad.fuse(work, "mean")
        pad.submit(work, file := tmp_path / "entry.json", pad.SubmitOptions("celeba-spoof", ["val"]))
        assert import_file(work, file)["entry"].tolist() == pad.score_table(work, "val", ["mean"])["mean"].tolist()
