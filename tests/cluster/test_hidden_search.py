"""A hidden search over two workers inside the test, which sees all that they are sent and hold.

Only Ray's delivery of calls is replaced. The other files here run the same code on Ray itself.
"""

import pickle
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from parties import Parties
from support import again, people
from veilmatch_core.errors import LimitExceeded, Unavailable
from veilmatch_dbserver.folder import RaySettings
from veilmatch_dbserver.index.scanner import Probe
from veilmatch_dbserver.matching import hidden
from veilmatch_dbserver.matching.batch import Pace
from veilmatch_dbserver.operations import duplicates
from veilmatch_dbserver.storage import enrolment_order
from veilmatch_proto.v1 import authentication_pb2 as pb

ray = pytest.importorskip("ray")

from veilmatch_dbserver.cluster import worker  # noqa: E402
from veilmatch_dbserver.cluster.index import ClusterIndex  # noqa: E402

DIM, SEGMENT = 128, 4096
FACES = people(2 * SEGMENT + 32, DIM)
TWINS = [10, SEGMENT + 7, 2 * SEGMENT + 31]  # Equal scores, in three segments.
FACES[TWINS] = FACES[TWINS[0]]
FACES[SEGMENT + 99] = again(FACES[TWINS[0]], 0.85)
BEST_FIRST = list(map(str, [*TWINS, SEGMENT + 99]))


class Actor:
    """Runs a worker's methods at once, on copies of their arguments, and keeps the traffic."""

    def __init__(self, url):
        self._url, self.traffic, self.before_call = url, [], lambda method: None
        self.restart()

    def restart(self):
        self.worker = worker.Worker(self._url, 1, worker.RELEASE)

    def _copied(self, method, value):
        self.traffic.append((method, pickled := pickle.dumps(value)))
        return pickle.loads(pickled)

    def __getattr__(self, method):
        def remote(*arguments):
            self.before_call(method)
            future = Future()
            try:
                result = getattr(self.worker, method)(*self._copied(method, arguments))
                future.set_result(self._copied(method, result))
            except Unavailable as error:
                future.set_exception(error)
            return SimpleNamespace(future=lambda: future)

        return SimpleNamespace(options=lambda **_: SimpleNamespace(remote=remote))

    def transfers(self):
        [transfers] = self.worker._keyring.transfers.values()
        return transfers


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parties")
    single, actors = Parties(folder), []
    gallery = single.gallery("bfv", DIM, identify_threshold=0.6)
    single.fill(gallery, FACES)

    def start():
        actors.append(Actor(f"sqlite:///{folder}/dbserver/data/veilmatch.db"))
        return actors[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray, "put", lambda value: value)
        patch.setattr(ray, "get", lambda value: value)
        patch.setattr(worker.allocator, "tune", lambda: None)
        patch.setattr(worker, "_PACE", Pace(SEGMENT, 2))  # So that a turn has several rounds.
        options = SimpleNamespace(settings=RaySettings(shards=2), start=start)
        index, spread = ClusterIndex(options, single.store, single.backend.keyring), copy(single)
        spread.backend = replace(single.backend, index=index)

        def heartbeat():
            index.warm({gallery.id: gallery.scheme})

        heartbeat()
        heartbeat()
        yield SimpleNamespace(
            single=single, spread=spread, gallery=gallery, actors=actors, heartbeat=heartbeat
        )
    single.close()


@pytest.fixture
def cluster(running):
    yield running
    for actor in running.actors:
        actor.before_call = lambda method: None
        actor.traffic.clear()


def identify(cluster):
    return cluster.spread.identify(cluster.gallery, FACES[TWINS[0]])


def decisions_during(cluster, action):
    """Returns the requests that compare scores with the threshold, and not with each other."""
    received, _ = cluster.spread.seen_during(action)
    return [each for each in received if isinstance(each, pb.ComparisonRequest) and not each.pairs]


def test_shards_draw_seeds_of_their_own_which_never_leave_them(cluster):
    for actor in cluster.actors:
        actor.worker._keyring.transfers.clear()
    requests = decisions_during(cluster, lambda: identify(cluster))
    own = cluster.single.backend.keyring.base_transfers(cluster.single.key.id)
    theirs = [actor.transfers() for actor in cluster.actors]
    assert {each.seeds.body for each in requests} == {each.ticket.body for each in theirs}
    seeds = [seed.tobytes() for each in (own, *theirs) for seed in each.seeds.reshape(-1, 2)]
    assert len(set(seeds)) == len(seeds)
    traffic = b"".join(body for actor in cluster.actors for _, body in actor.traffic)
    assert own.ticket.body not in traffic
    assert not any(seed in traffic for seed in seeds[::16])
    received, _ = cluster.spread.seen_during(lambda: identify(cluster))
    assert not any(isinstance(each, pb.TransferCapsules) for each in received)


def test_hits_are_ordered_across_shards_as_by_one_server(cluster):
    assert identify(cluster) == BEST_FIRST
    assert cluster.single.identify(cluster.gallery, FACES[TWINS[0]]) == BEST_FIRST


def test_probes_that_share_a_search_keep_their_hits_and_their_lanes(cluster, monkeypatch):
    monkeypatch.setattr(hidden, "MAX_HITS", 2)  # It holds for each probe alone.
    gallery, single = cluster.gallery, cluster.single
    probes = [
        Probe(
            single.sample(gallery, face).as_probe(single.backend.matcher(gallery), [single.key.id]),
            first_lanes,
        )
        for face, first_lanes in [(FACES[10], 0), (FACES[10], SEGMENT + 8), (FACES[5000], None)]
    ]
    for backend in (single.backend, cluster.spread.backend):
        counted = []
        found, threshold = backend.index.search(
            gallery.id, probes, backend.decider(gallery), lambda n, c=counted: c.append(n) or 0.9
        )
        hits = [(hit.scores.probe, hit.lane_number) for hit in found.hits]
        assert hits == [(1, 10), (1, SEGMENT + 7), (2, 5000)]
        assert (counted, threshold) == ([len(FACES)], 0.9)


def test_the_database_server_opens_no_round_of_a_search_or_of_duplicates(cluster, monkeypatch):
    backend, gallery = cluster.spread.backend, cluster.gallery
    monkeypatch.setattr(backend.keyring, "base_transfers", None)
    assert cluster.spread.identify(gallery, FACES[5000]) == ["5000"]
    run = duplicates.start(backend, gallery, 0)
    with backend.store.database.reading() as connection:
        ids = enrolment_order.ids(connection, gallery.id, 0, run.last, len(FACES))
    last_two = duplicates.start(backend, gallery, 0, ids[-3])
    pairs = duplicates.step(backend, gallery, last_two, lambda n: n, skips_freely=True).pairs
    assert pairs == [(other, "8223") for other in ("10", "4103", "4195")]


def test_a_round_that_is_tried_again_has_new_masks_and_a_new_nonce(cluster, monkeypatch):
    authservers = type(cluster.spread.backend.authservers)
    on_any = authservers._on_any

    def after_a_lost_reply(self, action):
        on_any(self, action)
        return on_any(self, action)

    monkeypatch.setattr(authservers, "_on_any", after_a_lost_reply)
    answers = []
    requests = decisions_during(cluster, lambda: answers.append(identify(cluster)))
    assert answers == [BEST_FIRST] and len(requests) == 2 * 3
    phases = [cluster.single.decrypt(each.masked_scores[0])[:32] for each in requests]
    masked = np.array(phases) / cluster.single.parameters.modulus
    assert (np.diff(np.sort(masked, axis=0), axis=0) < 1e-4).mean() < 0.2
    assert len({each.nonce for each in requests}) == len(requests)


def test_a_shard_that_is_late_with_a_new_request_fails_the_search(cluster, monkeypatch):
    """If it were asked again, the late one could replace the masks of the request that was sent."""
    authservers, failures = cluster.spread.backend.authservers, [Unavailable("a replica is down")]
    renew, answer, late = worker.Worker.renew, worker.Worker.answer, {}

    def failing_once(reply):
        with suppress(IndexError):
            if isinstance(reply, pb.GarbledRows):
                raise failures.pop()
        return reply

    def late_at_first(shard, search, batch, number):
        if late:
            return renew(shard, search, batch, number)
        late[shard, batch] = number
        raise Unavailable("the shard did not answer in time")

    def after_the_late_one(shard, search, batch, replies):
        if (shard, batch) in late:
            renew(shard, search, batch, late[shard, batch])
        return answer(shard, search, batch, replies)

    monkeypatch.setattr(authservers, "_links", authservers._links * 3)
    monkeypatch.setattr(cluster.single.recorder, "tamper", failing_once)
    monkeypatch.setattr(worker.Worker, "renew", late_at_first)
    monkeypatch.setattr(worker.Worker, "answer", after_the_late_one)
    with pytest.raises(Unavailable, match="the shard did not answer"):
        identify(cluster)
    monkeypatch.undo()
    assert identify(cluster) == BEST_FIRST


def test_a_shard_that_restarts_fails_the_search_and_draws_new_seeds(cluster):
    assert identify(cluster) == BEST_FIRST
    actor = min(cluster.actors, key=lambda each: each.worker._shard.status()[0].templates)
    before = actor.transfers()
    actor.before_call = lambda method: method == "answer" and actor.restart()
    with pytest.raises(Unavailable, match="restarted"):
        identify(cluster)
    assert cluster.spread.backend.authservers.any_answers
    actor.before_call = lambda method: None
    assert identify(cluster) == BEST_FIRST
    assert not np.intersect1d(before.seeds, actor.transfers().seeds).size


def test_shards_forget_a_search_once_it_has_ended_and_not_before(cluster, monkeypatch):
    def held():
        return sum(len(actor.worker._searches) for actor in cluster.actors)

    def after_a_heartbeat(*arguments, decide=hidden.HiddenDecider.decide):
        cluster.heartbeat()
        return decide(*arguments)

    monkeypatch.setattr(hidden.HiddenDecider, "decide", after_a_heartbeat)
    assert identify(cluster) == BEST_FIRST
    monkeypatch.setattr(hidden, "MAX_HITS", 3)  # No one shard has more.
    with pytest.raises(LimitExceeded, match="raise the search's threshold"):
        identify(cluster)
    assert held()
    cluster.heartbeat()
    assert not held()
