"""Servers with several workers: what they share, how calls spread, and what a kill leaves."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import psutil
import pytest
from google.protobuf.empty_pb2 import Empty
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.multiprocess import MultiProcessCollector

from operations.sites import (
    add_device,
    attempts_begun,
    ids,
    metric,
    outcome,
    secret_keys,
    settings_of,
    warned,
)
from support import again, configure, eventually, new_gallery, people, veilmatch
from veilmatch.local import SERVERS, LocalDeployment, free_addresses
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_cli.passphrases import KEY_VARIABLE
from veilmatch_core.errors import (
    DuplicateFace,
    Overloaded,
    PermissionDenied,
    RateLimited,
    Unauthenticated,
    WrongKey,
)
from veilmatch_dbserver.memory import Memory
from veilmatch_proto.v1.authentication_pb2 import KeyId
from veilmatch_proto.v1.authentication_pb2_grpc import AuthenticationStub
from veilmatch_proto.v1.database_pb2_grpc import DatabaseStub
from veilmatch_proto.v1.workers_pb2_grpc import WorkersStub
from veilmatch_service import folders, statuses
from veilmatch_service.certificates import identity_of
from veilmatch_service.folders import Role
from veilmatch_service.link import open_channel
from veilmatch_service.mutex import Mutex
from veilmatch_service.shared import SharedState

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")

ADA, STRANGER = people(2)
MAX_CALLS = 16


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    deployment = LocalDeployment(tmp_path_factory.mktemp("workers") / "deploy", workers=2)
    deployment.init()
    for server, address in zip(SERVERS, free_addresses(2), strict=True):
        configure(deployment.folder / server, metrics=address)
    configure(deployment.folder / "dbserver", max_calls=MAX_CALLS)
    yield deployment
    deployment.stop()


@pytest.fixture
def site(running):
    """The module's one deployment, with all its servers and workers running."""
    for server in set(SERVERS) - running.processes.keys():
        running.launch(server)
    running.wait_until_ready()
    eventually(lambda: all(serving(running, server) == 2 for server in SERVERS))
    return running


@pytest.fixture
def admin(site):
    with site.client() as client:
        yield client


def setting(site, server, name):
    return folders.read_config(site.folder / server, server)[name]


def serving(site, server):
    return metric(setting(site, server, "metrics"), "veilmatch_workers")


def workers_of(site, server):
    return psutil.Process(site.processes[server].pid).children()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def channel_to_each_worker(site, server, folder):
    found = {}

    def has_both():
        channel = open_channel(folder, Role(server), setting(site, server, "listen"))
        found[WorkersStub(channel).GetWorker(Empty(), wait_for_ready=True).number] = channel
        return len(found) == 2

    eventually(has_both)
    return list(found.values())


def refusal(method, request, **options):
    with pytest.raises(grpc.RpcError) as failure:
        method(request, **options)
    return statuses.reported(failure.value)


def answered_by_each(site, server, method):
    """How many such calls each living worker has answered."""
    counts = site.folder / server / "worker-metrics"
    return [
        sum(
            sample.value
            for family in MultiProcessCollector.merge(map(str, counts.glob(f"c*_{worker.pid}.db")))
            for sample in family.samples
            if sample.labels["method"] == method
        )
        for worker in workers_of(site, server)
    ]


@contextmanager
def authentication_frozen(site):
    workers = workers_of(site, "authserver")
    for worker in workers:
        worker.suspend()
    try:
        eventually(lambda: all(worker.status() == psutil.STATUS_STOPPED for worker in workers))
        yield
    finally:
        for worker in workers:
            worker.resume()


def begin_verifications(site, pool, gallery, count):
    """Returns verifications that have reached their workers, and wait for the frozen server."""
    before = attempts_begun(site)
    calls = [pool.submit(gallery.verify, "ada", ADA) for _ in range(count)]
    eventually(lambda: attempts_begun(site) == before + count)
    return calls


def with_ada(admin, **settings):
    gallery = new_gallery(admin, **settings)
    gallery.enrol("ada", ADA)
    for _ in range(16):  # After which the client has a channel to each worker.
        assert gallery.verify("ada", ADA)
    return gallery


def test_one_client_spreads_over_both_servers_and_the_metrics_add_up(site, admin):
    gallery, watched = with_ada(admin), setting(site, "dbserver", "metrics")
    methods = {"dbserver": "Verify", "authserver": "Compare"}

    def is_even():
        before = {server: answered_by_each(site, server, m) for server, m in methods.items()}
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(gallery.verify, ["ada"] * 40, [ADA] * 40))
        return all(
            now - then >= 12
            for server, method in methods.items()
            for now, then in zip(
                answered_by_each(site, server, method), before[server], strict=True
            )
        )

    eventually(is_even)
    assert gallery.identify(ADA) == ["ada"]
    verified = sum(answered_by_each(site, "dbserver", "Verify"))
    assert metric(watched, "veilmatch_call_seconds_count", method="Verify") >= verified >= 56
    assert metric(watched, "veilmatch_calls_total", method="Identify", outcome="ok") >= 1
    assert metric(watched, "veilmatch_ready") == 1


def test_a_relayed_call_keeps_its_caller_its_stream_and_its_error(site, admin, tmp_path):
    gallery = new_gallery(admin, unique=True)
    gallery.enrol("ada", ADA)
    with pytest.raises(DuplicateFace) as refused:
        gallery.enrol("eve", again(ADA))
    assert refused.value.subjects == ["ada"] and gallery.subjects() == ["ada"]
    admin.backup(tmp_path / "backup")
    name, device = add_device(admin, tmp_path, "identify")
    with device:
        assert device.gallery(gallery.name).identify(ADA) == ["ada"]
    assert [event.action for event in admin.audit(client=name)] == ["identify"]
    posing = [("relayed-caller-bin", (site.admin / "tls.pem").read_bytes())]
    with open_channel(tmp_path / name, Role.DBSERVER, settings_of(site).listen) as channel:
        error = refusal(DatabaseStub(channel).ListClients, Empty(), metadata=posing)
    assert isinstance(error, PermissionDenied) and name in str(error)


def test_the_servers_tls_key_does_not_let_another_program_relay(site):
    sockets = psutil.Process(site.processes["dbserver"].pid).net_connections("unix")
    [name] = {each.laddr[1:] for each in sockets if each.laddr.startswith("@veilmatch-")}
    posing = ("relayed-caller-bin", (site.admin / "tls.pem").read_bytes())
    with open_channel(site.folder / "dbserver", Role.DBSERVER, f"unix-abstract:{name}") as channel:
        for metadata in ([posing], [posing, ("relay-secret-bin", bytes(32))]):
            error = refusal(DatabaseStub(channel).ListClients, Empty(), metadata=metadata)
            assert isinstance(error, Unauthenticated)


def test_the_main_process_reports_expiry_backups_locks_and_purges(site, admin, tmp_path):
    watched = setting(site, "dbserver", "metrics")
    for server in SERVERS:
        expiry = "veilmatch_certificate_expiry_timestamp_seconds"
        expires = identity_of(site.folder / server).expires
        assert metric(setting(site, server, "metrics"), expiry) == expires
    assert metric(watched, "veilmatch_client_certificate_expiry_timestamp_seconds") > time.time()
    started = time.time()
    admin.backup(tmp_path / "backup")
    assert metric(watched, "veilmatch_last_backup_timestamp_seconds") > started - 1
    (gallery := new_gallery(admin, max_failures=1, lock_after=1)).enrol("ada", ADA)
    assert not gallery.verify("ada", STRANGER)
    assert metric(watched, "veilmatch_locked_subjects", until="unlock") == 1
    assert gallery.erase("ada").purged
    assert metric(watched, "veilmatch_locked_subjects", until="unlock") == 0
    assert metric(watched, "veilmatch_pending_purges", of="pages") == 0


def test_only_the_main_process_holds_the_index_and_an_erasure_empties_it(site, admin):
    gallery, faces, subjects = new_gallery(admin), people(2048), ids(2048)
    gallery.enrol_many(subjects, faces)
    workers = workers_of(site, "dbserver")
    before = sum(worker.memory_info().rss for worker in workers)
    for i in range(20):
        assert gallery.identify(faces[i]) == [subjects[i]]
    [shard] = admin.status().shards
    assert shard.bytes >= 2048 * 8192
    assert sum(worker.memory_info().rss for worker in workers) - before < shard.bytes / 2
    assert gallery.erase(subjects[0]).purged
    assert gallery.identify(faces[0]) == gallery.identify(faces[0]) == []
    limits = (Memory(1, 0.001, lambda given=given: given) for given in ([], [workers[0].pid]))
    alone, together = (memory.tightest().used for memory in limits)
    assert together - alone > 50e6, "the limit on memory covers workers"
    admin.delete_gallery(gallery.name)


def test_a_clients_rate_is_one_for_all_processes(site, admin, tmp_path):
    name, device = add_device(admin, tmp_path, "verify", calls_per_second=0.001)
    device.close()
    first, second = map(DatabaseStub, channel_to_each_worker(site, "dbserver", tmp_path / name))
    first.GetSealingKey(Empty())
    for method in (first.GetSealingKey, second.GetSealingKey, second.ListGalleries):
        assert isinstance(error := refusal(method, Empty()), RateLimited) and error.retry_after


def test_attempts_on_one_subject_queue_across_workers(admin):
    gallery = with_ada(admin, max_failures=2, retry_delay=3600)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(gallery.verify, ["ada"] * 48, [ADA] * 48))
        guesses = list(pool.map(lambda _: outcome(gallery, "ada", STRANGER), range(24)))
    assert (guesses.count(False), guesses.count("wait")) == (2, 22)


def test_the_limit_of_calls_is_one_for_all_workers(site, admin):
    gallery = with_ada(admin, max_failures=40)
    with ThreadPoolExecutor(MAX_CALLS) as pool:
        with authentication_frozen(site):
            calls = begin_verifications(site, pool, gallery, MAX_CALLS)
            with pytest.raises(Overloaded):
                gallery.verify("ada", ADA)
        assert all(call.result() for call in calls)


def test_every_worker_makes_the_same_key_and_refuses_a_destroyed_one(site, admin):
    gallery, old = with_ada(admin), KeyId(id=admin.status().key_id)
    channels = channel_to_each_worker(site, "authserver", site.folder / "dbserver")
    stubs = list(map(AuthenticationStub, channels))
    made = [stub.CreateSuccessor.future(old) for stub in stubs * 2]
    [new] = {call.result().id for call in made}
    bystander = KeyStore(site.folder / "authserver")
    assert len(bystander.all()) == 2
    assert admin.rotate_key().new_key_id == new
    for stub in stubs:
        assert isinstance(refusal(stub.GetPublicKey, old), WrongKey)
    bystander.forget_destroyed()
    assert (
        [key.id for key in bystander._keys.values()]
        == [key.id for key in secret_keys(site)]
        == [new]
    )
    assert all(gallery.verify("ada", ADA) for _ in range(4))


def test_killed_workers_are_replaced_and_their_calls_take_effect_once(site, admin):
    gallery, before = with_ada(admin, max_failures=6), workers_of(site, "dbserver")
    watched = setting(site, "dbserver", "metrics")
    counted = metric(watched, "veilmatch_calls_total", method="Verify", outcome="ok")
    with ThreadPoolExecutor(8) as pool:
        with authentication_frozen(site):
            calls = begin_verifications(site, pool, gallery, 6)
            calls += [pool.submit(gallery.enrol, "bob", STRANGER) for _ in range(2)]
            before[0].kill()
            eventually(lambda: "is replaced" in site.log("dbserver").read_text())
        assert all(call.result() for call in calls)
        calls = [pool.submit(gallery.verify, "ada", ADA) for _ in range(40)]
        workers_of(site, "authserver")[0].kill()
        assert all(call.result() for call in calls)
    assert len(gallery.templates("bob")) == 2
    assert len(admin.audit(gallery=gallery.name, action="verify", limit=1000)) == 16 + 6 + 40
    assert metric(watched, "veilmatch_calls_total", method="Verify", outcome="ok") == counted + 46
    guesses = [outcome(gallery, "ada", STRANGER) for _ in range(7)]
    assert guesses == [False] * 6 + ["wait"], "the dead worker's attempts hold nobody up"
    eventually(lambda: admin.status() and not warned(admin, "workers"))
    assert len(now := workers_of(site, "dbserver")) == 2 and set(now) & set(before) == {before[1]}
    assert not list(site.folder.glob(f"dbserver/worker-metrics/gauge*_{before[0].pid}.db"))


def test_health_follows_an_outage_on_every_worker_and_the_port_stays_taken(site, tmp_path):
    def health():
        return {stub.Check(HealthCheckRequest()).status for stub in stubs}

    stubs = list(map(HealthStub, channel_to_each_worker(site, "dbserver", site.admin)))
    eventually(lambda: health() == {HealthCheckResponse.SERVING})
    other = shutil.copytree(site.folder / "authserver", tmp_path / "other")
    configure(other, metrics=free_addresses(1)[0])

    def require_refused():
        for count in (1, 2):
            refused = veilmatch("serve", "authserver", other, "--workers", count, expect=2)
            assert "is taken" in refused.stderr

    require_refused()
    main, workers = site.processes["authserver"], workers_of(site, "authserver")
    main.send_signal(signal.SIGSTOP)  # So that for a while it has no worker at all.
    os.waitpid(main.pid, os.WUNTRACED)
    try:
        for worker in workers:
            worker.kill()
        eventually(lambda: health() == {HealthCheckResponse.NOT_SERVING})
        require_refused()
    finally:
        main.send_signal(signal.SIGCONT)
    eventually(lambda: health() == {HealthCheckResponse.SERVING})


def test_sigterm_lets_calls_finish_and_no_end_leaves_a_worker(site, admin):
    gallery = with_ada(admin, max_failures=20)
    workers = [worker for server in SERVERS for worker in workers_of(site, server)]
    with ThreadPoolExecutor(4) as pool, site.processes["dbserver"] as server:
        with authentication_frozen(site):
            calls = begin_verifications(site, pool, gallery, 4)
            server.terminate()
            eventually(lambda: "stopping" in site.log("dbserver").read_text())
        assert all(call.result() for call in calls) and server.wait() == 0
    site.stop("dbserver")
    workers_of(site, "authserver")[0].suspend()  # Not even one that cannot run is left.
    site.stop("authserver", kill=True)
    eventually(lambda: all(map(has_ended, workers)))
    assert not any('"fault"' in site.log(server).read_text() for server in SERVERS)


def test_a_passphrase_reaches_each_new_worker_but_not_its_environment(site):
    site.stop("authserver")
    KeyStore(site.folder / "authserver").protect(passphrase := "battery staple")
    site.launch("authserver", env=os.environ | {KEY_VARIABLE: passphrase})
    site.wait_until_ready()
    (first := workers_of(site, "authserver")[0]).kill()
    eventually(lambda: not first.is_running() and serving(site, "authserver") == 2)
    for worker in workers_of(site, "authserver"):
        assert passphrase not in str([worker.environ(), worker.cmdline()])
    assert passphrase not in site.log("authserver").read_text()
    site.stop("authserver")
    KeyStore(site.folder / "authserver", passphrase).protect(None)


def test_a_process_that_is_killed_leaves_no_lock_held(tmp_path):
    program = (
        "import sys; from veilmatch_service.mutex import Mutex\n"
        "with Mutex(sys.argv[1]): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) as holder,
    ):
        holder.stdout.readline()
        locked = pool.submit(Mutex(tmp_path).__enter__)
        with pytest.raises(TimeoutError):
            locked.result(0.1)
        holder.kill()
        locked.result(60)


def test_shared_levels_keep_many_callers_apart_and_give_up_the_quietest():
    with closing(os.fdopen(SharedState.create_file(1))) as file:
        ours, theirs = (SharedState.in_file(file.fileno(), n).levels for n in range(2))
    for number in range(100_000):
        ours[str(number)] = (number / 2, number + 1)
    assert all(theirs.get(str(n), None) == (n / 2, n + 1) for n in range(90_000, 100_000))
    assert sum(theirs.get(str(n), None) is None for n in range(1000)) > 900
