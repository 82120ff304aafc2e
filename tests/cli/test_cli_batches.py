"""`dedupe` and `identify --each`."""

import csv
import json
import shutil

import numpy as np
import pytest

import veilmatch as vm
from support import again, new_gallery, people, veilmatch
from veilmatch_cli.checkpoints import finish_run
from veilmatch_cli.commands.dedupe import _as_text


def test_dedupe_resumes_and_writes_ids_that_stay_text(deployment, client, tmp_path):
    gallery, rows = new_gallery(client), people(72)
    ids = ["007", "=A1", *map(str, range(2, 71)), "Zoë, B"]
    rows[1], rows[70], rows[71] = again(rows[0]), again(rows[2]), again(rows[0], seed=2)
    gallery.enrol_many(ids, rows)
    kept, table = tmp_path / "progress", tmp_path / "review.csv"

    def interrupt(done, total):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        finish_run(kept, gallery, None, interrupt)
    with pytest.raises(vm.InvalidFile, match="name a new file"):
        finish_run(kept, new_gallery(client), None, interrupt)
    kept.write_text(kept.read_text() + '\n{"cursor": "cut sh')

    def dedupe(*options):
        return veilmatch("dedupe", gallery.name, *options, config=deployment.admin).stdout

    pairs = [["007", "=A1"], ["007", "Zoë, B"], ["2", "70"], ["=A1", "Zoë, B"]]
    assert json.loads(dedupe("--resume", kept, "--json")) == {"pairs": pairs}
    assert len(client.audit(gallery=gallery.name, action="dedupe")) == 2 and not kept.exists()
    dedupe("--groups", "--csv", table, "--since", "2020-01-01")
    assert list(csv.reader(table.read_text("utf-8-sig").splitlines())) == [
        ["group", "subject"],
        *(["1", cell] for cell in ("'007", "'=A1", "Zoë, B")),
        *(["2", cell] for cell in ("2", "70")),
    ]


def test_each_row_is_answered_and_a_bad_one_is_named(deployment, client, tmp_path):
    gallery, rows = new_gallery(client), people(4)
    gallery.enrol_many(["ada", "bob"], rows[[0, 3]])
    rows[1] = 0
    np.savetxt(file := tmp_path / "probes.csv", rows, delimiter=",")
    file.write_text(file.read_text() + "0.5,cut short\n")
    command = ("identify", gallery.name, file, "--each")
    done = veilmatch(*command, config=deployment.admin, expect=2)
    assert done.stdout == "1\tada\n3\n4\tbob\n" and "row 2" in done.stderr
    assert "row 5: it is not 512 finite numbers" in done.stderr
    done = veilmatch(*command, "--json", config=deployment.admin, expect=2)
    first, second, *_ = json.loads(done.stdout)["results"]
    assert first == {"row": 1, "subjects": ["ada"]} and second["error"] == "InvalidEmbedding"


def test_each_photo_in_a_folder_is_answered(deployment, client, faces, tmp_path):
    gallery, photos = new_gallery(client), faces / "orl" / "s01"
    env = {"VEILMATCH_MODELS": str(faces / "models"), "VEILMATCH_MODEL": "edgeface-xs"}
    veilmatch("enrol", gallery.name, "ada", photos / "01.png", config=deployment.admin, env=env)
    (tmp_path / "a.png").write_bytes((photos / "01.png").read_bytes()[:200])
    shutil.copy(photos / "03.png", tmp_path / "b.png")
    command = ("identify", gallery.name, tmp_path, "--each")
    done = veilmatch(*command, config=deployment.admin, env=env, expect=2)
    assert done.stdout == f"{tmp_path / 'b.png'}\tada\n" and "a.png" in done.stderr


def test_a_formula_after_another_separator_stays_text():
    ids = ["x;=1+1", "x\t@A1", 'x; "+1', "=1;-1", "a;b-c"]
    assert list(map(_as_text, ids)) == ["x;'=1+1", "x\t'@A1", "x;' \"+1", "'=1;'-1", "a;b-c"]
