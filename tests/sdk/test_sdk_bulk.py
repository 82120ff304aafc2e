"""enrol_many."""

import threading

import numpy as np
import pytest

import veilmatch as vm
from support import SCHEMES, new_gallery, people
from veilmatch_proto.v1 import database_pb2 as pb

FACES = people(1200)


class Table:
    """As a pandas DataFrame behaves: it is an array, and iterates over its column names."""

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return iter(range(self.shape[1]))

    def __array__(self, dtype=None, copy=None):
        return np.asfortranarray(self.values)


@pytest.mark.parametrize(("scheme", "count"), [("ckks", 1100), ("bfv", 530), ("ntru", 1800)])
def test_a_batch_above_four_megabytes(client, scheme, count):
    gallery, faces, seen = new_gallery(client, scheme), people(count), []
    report = gallery.enrol_many(np.arange(count), faces, progress=lambda *step: seen.append(step))
    assert report == vm.ImportReport(count, 0, {})
    assert gallery.info().stored_bytes > 4 << 20
    assert seen == sorted(seen) and len(seen) > 2 and seen[-1] == (count, count)
    assert gallery.subjects() == sorted(map(str, range(count)))
    for i in (0, 511, 512, count - 1):
        assert gallery.verify(i, faces[i]) and not gallery.verify(i, faces[i - 1])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_form_of_the_same_batch_adds_nothing(client, scheme):
    gallery, faces, ids = new_gallery(client, scheme), FACES[:11], np.arange(11)
    assert gallery.enrol_many(range(11), faces).enrolled == 11
    for subjects, embeddings in [
        ((int(i) for i in ids), (face for face in faces)),
        (list(ids.astype(np.int32)), faces.tolist()),
        (ids.astype(str), faces[:, None]),
        (ids.astype(object), faces.astype(float)),
        (Table(ids[:, None]), Table(faces)),
    ]:
        assert gallery.enrol_many(subjects, embeddings) == vm.ImportReport(0, 11, {})
    assert gallery.identify(faces[10]) == ["10"]


def test_running_again_after_an_interruption_adds_no_duplicates(client, deployment):
    def interrupt(done, total):
        if done >= 1024:
            raise KeyboardInterrupt

    gallery = new_gallery(client)
    with pytest.raises(KeyboardInterrupt):
        gallery.enrol_many(range(1200), FACES, progress=interrupt)
    stored = gallery.info().templates
    assert 0 < stored < 1200
    with deployment.client() as later:
        report = later.gallery(gallery.name).enrol_many(range(1200), FACES)
    assert (report.enrolled, report.skipped) == (1200 - stored, stored)
    assert gallery.info().templates == 1200
    assert gallery.identify(FACES[-1]) == ["1199"]


def hold_up_the_first_request(monkeypatch, client, then):
    """Lets the second request of an import end before the first is sent, and then calls `then`."""
    call, overtaken, replies = client._connection.call, threading.Event(), []

    def in_the_wrong_order(method, request, **options):
        if not isinstance(request, pb.ImportRequest):
            return call(method, request, **options)
        if request.subjects[0] == "first":
            assert overtaken.wait(60)
            then()
        replies.append(reply := call(method, request, **options))
        overtaken.set()
        return reply

    monkeypatch.setattr(client._connection, "call", in_the_wrong_order)
    return replies


def test_rows_are_stored_in_order_though_one_request_overtakes_another(client, monkeypatch):
    gallery, replies = new_gallery(client), hold_up_the_first_request(monkeypatch, client, list)
    assert gallery.enrol_many(["first", *range(1, 512)], FACES[:512]).enrolled == 512
    assert [(r.too_early, r.enrolled) for r in replies] == [(True, 0), (False, 256), (False, 256)]
    assert gallery.subject(255).enrolled_at < gallery.subject(256).enrolled_at


def test_no_row_is_stored_after_a_request_that_failed(client, monkeypatch):
    def fail():
        raise vm.Unavailable("the first request was lost")

    gallery = new_gallery(client)
    hold_up_the_first_request(monkeypatch, client, fail)
    with pytest.raises(vm.Unavailable, match="was lost"):
        gallery.enrol_many(["first", *range(1, 1200)], FACES)
    assert gallery.info().templates == 0


def test_a_repeated_row_is_stored_once(client):
    gallery = new_gallery(client)
    assert gallery.enrol_many(["ada"] * 9 + ["bob"], FACES[[0] * 10]) == vm.ImportReport(2, 8, {})


@pytest.mark.parametrize("form", [np.array, list])
def test_a_bad_row_is_named_before_anything_is_sent(client, form):
    gallery, faces = new_gallery(client), FACES.copy()
    faces[1150, 7] = np.nan
    with pytest.raises(vm.InvalidEmbedding, match="embedding 1151 contains NaN"):
        gallery.enrol_many(range(1200), form(faces))
    with pytest.raises(vm.InvalidArgument, match=r"subject 1200: .*float"):
        gallery.enrol_many([*range(1199), np.nan], form(FACES))
    assert gallery.info().templates == 0


@pytest.mark.parametrize(
    ("subjects", "faces", "cause"),
    [
        (["a", "b"], FACES[:3], "2 subjects for 3 faces"),
        (["a", "b"], iter(FACES[:1]), "2 subjects for 1 faces"),
        (["a", "b"], [FACES[0], FACES[1, :100]], "embedding 2: .*100 values"),
        (["a"], FACES[0], "1 subjects for 512 faces"),
        ("ab", FACES[:2], "not str"),
        ({"a", "b"}, FACES[:2], "same order, not set"),
        (["a"], {"a": FACES[0]}, "not dict"),
        (7, FACES[:1], "not int"),
        (["a"], None, "not NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_batch_is_refused(client, subjects, faces, cause):
    with pytest.raises(vm.InvalidArgument, match=cause):
        new_gallery(client).enrol_many(subjects, faces)


@pytest.mark.parametrize("nothing", [[], np.array([]), np.empty((0, 512)), iter(())], ids=type)
def test_an_empty_batch_enrols_nobody(client, nothing):
    assert new_gallery(client).enrol_many([], nothing) == vm.ImportReport(0, 0, {})


def test_the_limit_of_templates_for_one_subject(client):
    gallery, faces = new_gallery(client, dim=128), people(1001, 128)
    with pytest.raises(vm.LimitExceeded, match="1,000"):
        gallery.enrol_many(["ada"] * 1001, faces)
    assert gallery.enrol_many(["ada"] * 1000, faces[:1000]).enrolled == 1000
    with pytest.raises(vm.LimitExceeded, match="1,000"):
        gallery.enrol("ada", faces[1000])
    assert gallery.verify("ada", faces[999])


def test_the_longest_ids_fit_in_the_fullest_request(client):
    gallery, names = new_gallery(client, dim=128), [f"{i:😀>256}" for i in range(2048)]
    assert gallery.enrol_many(names, people(2048, 128)).enrolled == 2048
    assert gallery.subjects() == sorted(names)
