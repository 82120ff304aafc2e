"""Duplicates among stored templates, and batch search, through the SDK's two clients."""

import asyncio
import itertools
import secrets
import time
from datetime import UTC, datetime

import numpy as np
import pytest

import veilmatch as vm
from support import SCHEMES, again, new_gallery, people
from veilmatch import pacing
from veilmatch_proto.v1 import database_pb2 as pb


def registry(client, scheme="ckks", size=80, **settings):
    """Returns a gallery of strangers with four pairs among them, and those pairs."""
    rows, ids = people(size), [f"{i:03}" for i in range(size)]
    for copy, original in [(1, 0), (9, 7), (size - 1, 7), (size - 2, 4), (6, 5)]:
        rows[copy] = again(rows[original], 0.9, seed=copy)
    ids[6] = ids[5]  # A subject's own templates are no duplicates.
    gallery = new_gallery(client, scheme, **settings)
    gallery.enrol_many(ids, rows)
    pairs = [(0, 1), (4, size - 2), (7, 9), (7, size - 1), (9, size - 1)]
    return gallery, [(ids[a], ids[b]) for a, b in pairs]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_pair_is_found_once_and_a_later_run_covers_only_what_is_new(client, scheme):
    size, seen = 16 if scheme == "ntru" else 80, []
    gallery, pairs = registry(client, scheme, size)
    found = gallery.duplicates(progress=lambda *counts: seen.append(counts))
    assert found == pairs and seen[-1] == (size, size)
    assert found.groups() == [["000", "001"], list(pairs[1]), ["007", *pairs[-1]]]
    assert gallery.duplicates(cursor=found.cursor) == []
    gallery.erase("002")  # The first newcomer takes this lane, before those of older templates.
    since = datetime.now(UTC)
    for seed in (1, 2):
        gallery.enrol("new", again(people(size)[11], seed=seed))
    assert gallery.duplicates(since=since) == [("011", "new")]
    assert gallery.duplicates(cursor=found.cursor) == [("011", "new")]
    assert gallery.duplicates(since=datetime.max.replace(tzinfo=UTC)) == []


def test_a_run_resumes_from_a_cursor_of_its_own_gallery(client):
    (gallery, pairs), other = registry(client), new_gallery(client)
    step = gallery.duplicates_step()
    assert (step.done, step.total, step.finished) == (64, 80, False)
    assert sorted(step.pairs + gallery.duplicates(cursor=step.cursor)) == pairs
    assert other.duplicates() == []
    for wrong in [{"cursor": step.cursor}, {"cursor": "x"}, {"cursor": 3}, {"since": "today"}]:
        with pytest.raises(vm.InvalidArgument, match=r"cursor|since"):
            other.duplicates(**wrong)
    with pytest.raises(vm.InvalidArgument, match="identify_threshold"):
        client.create_gallery(secrets.token_hex(4), threshold=0.4).duplicates()
    assert len(client.audit(gallery=gallery.name, action="dedupe")) == 2


def test_a_bad_face_is_reported_and_the_others_are_searched_as_they_come(client, tmp_path):
    gallery, rows = new_gallery(client), people(4)
    gallery.enrol_many(["a", "b", "c"], rows[:3])
    faces = [rows[1], np.zeros(512), rows[0][:7], rows[:2], rows[3], rows[2].tolist()]
    answers = gallery.identify_many(iter(faces))
    assert answers == [["b"], [], [], [], [], ["c"]] and list(answers.rejected) == [1, 2, 3]
    assert isinstance(answers[2].error, vm.WrongDimension) and answers[4].error is None
    assert len(client.audit(gallery=gallery.name, action="identify")) == 3
    assert next(gallery.identify_each(itertools.repeat(rows[0]))) == ["a"]
    rows[1, 5] = np.nan
    assert list(gallery.identify_many(rows).rejected) == [1]
    np.save(tmp_path / "probes", rows)
    assert gallery.identify_many(tmp_path / "probes.npy") == [["a"], [], ["c"], []]
    for wrong in [rows[0], "ada.jpg", b"photo", 3]:
        with pytest.raises(vm.InvalidArgument, match="use identify"):
            gallery.identify_many(wrong)
    with pytest.raises(vm.InvalidArgument, match="top"):
        gallery.identify_many(rows, top=0)


def test_the_asyncio_client_does_both(deployment, client):
    gallery, pairs = registry(client, size=16)

    async def both():
        async with vm.AsyncClient.from_config(deployment.admin) as connected:
            opened = await connected.gallery(gallery.name)
            return await opened.duplicates(), await opened.identify_many(people(16)[[2, 1, 3]])

    assert asyncio.run(both()) == (pairs, [["002"], [], ["003"]])


def limited(client, folder, roles, **limits):
    client.add_client(secrets.token_hex(4), folder, roles, **limits)
    return vm.Client.from_config(folder)


def test_duplicates_need_the_role_and_every_row_counts_as_a_call(client, tmp_path):
    gallery, _ = registry(client, size=16)
    with limited(client, tmp_path / "a", ["enrol"]) as other, pytest.raises(vm.PermissionDenied):
        other.gallery(gallery.name).duplicates()
    since = datetime.now(UTC)
    gallery.enrol("later", people(16)[3])
    with limited(client, tmp_path / "b", ["administer"], calls_per_second=10) as slow:
        opened = slow.gallery(gallery.name)
        step = opened.duplicates_step(since=since)  # It pays first for the rows that it skips.
        assert (step.pairs, step.done) == ([], 0)
        assert opened.duplicates(cursor=step.cursor) == [("003", "later")]
        assert pacing.paced(opened.duplicates_step).done <= 10


def test_each_face_of_a_batch_counts_against_the_limit_on_misses(client, tmp_path):
    gallery, _ = registry(client, size=16)
    with limited(client, tmp_path / "a", ["identify"], misses_per_hour=2) as searcher:
        answers = searcher.gallery(gallery.name).identify_each(people(3, seed=9))
        assert next(answers) == next(answers) == []
        with pytest.raises(vm.RateLimited):
            next(answers)


def test_a_step_leaves_half_of_the_rate_for_other_calls(client, tmp_path):
    gallery, _ = registry(client, size=16)
    with limited(client, tmp_path, ["identify"], calls_per_second=12) as shared:
        assert shared.gallery(gallery.name).duplicates_step().done <= 7
        assert all(shared.galleries() for _ in range(5))


def test_since_without_a_zone_is_in_utc(client, monkeypatch):
    gallery, pairs = registry(client, size=16)
    now = datetime.now(UTC).replace(tzinfo=None)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        found = gallery.duplicates(since=now)
    time.tzset()
    assert pairs and found == []


@pytest.mark.parametrize(
    "settings", [{}, {"scheme": "bfv"}, {"scheme": "ntru"}, {"hide_scores": False}], ids=str
)
def test_faces_that_share_a_call_get_their_own_answers_and_audit_events(client, settings):
    gallery, rows = new_gallery(client, **settings), people(24)
    gallery.enrol_many([f"{i:03}" for i in range(20)], rows[:20])
    gallery.enrol("near 003", rows[3] + 0.3 * rows[23])
    faces = [rows[3], rows[21], np.zeros(512), rows[19], rows[0], rows[22], rows[3]]
    answers = gallery.identify_many(faces)
    assert answers == [["003", "near 003"], [], [], ["019"], ["000"], [], ["003", "near 003"]]
    assert answers[0].trace is answers[3].trace is not answers[4].trace
    events = client.audit(gallery=gallery.name, action="identify")
    assert [event.outcome == "match" for event in reversed(events)] == [1, 0, 1, 1, 0, 1]
    assert gallery.subject("019").last_match_at and not gallery.subject("018").last_match_at


def test_faces_that_share_a_call_each_count_as_a_call_and_as_a_miss(client, tmp_path):
    gallery, _ = registry(client, size=16)
    known, strangers = people(16)[[2, 3]], people(4, seed=9)
    with limited(client, tmp_path / "a", ["identify"], misses_per_hour=4) as searcher:
        opened = searcher.gallery(gallery.name)
        assert opened.identify_many([*known, *strangers[:2]]) == [["002"], ["003"], [], []]
        answers = opened.identify_each(strangers)
        assert next(answers) == next(answers) == []
        with pytest.raises(vm.RateLimited):
            next(answers)
    with limited(client, tmp_path / "b", ["identify"], calls_per_second=3) as slow:
        answers = slow.gallery(gallery.name).identify_many([*known, *known])
        assert answers == [["002"], ["003"]] * 2 and answers[0].trace is not answers[1].trace


@pytest.mark.parametrize(
    ("probes", "cause"),
    [
        ([], "1 to 4 probes"),
        ([pb.Sample()] * 5, "1 to 4 probes"),
        ([pb.Sample(answer="x")], "a call of its own"),
        ([pb.Sample(model="one"), pb.Sample()], "same face model"),
    ],
)
def test_a_call_with_several_probes_is_checked_before_any_work(client, probes, cause):
    request = pb.IdentifyManyRequest(gallery=new_gallery(client)._ref, probes=probes, top=1)
    with pytest.raises(vm.VeilmatchError, match=cause):
        client._connection.call(lambda stub: stub.IdentifyMany, request)
