"""Limits that outlive a restart, and what a server shows under load, outage and SIGTERM."""

import json
import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from operations.sites import attempts_begun, ids, metric, metrics, outcome, restart, settings_of
from support import again, configure, eventually, frozen, new_gallery, people, veilmatch
from veilmatch.local import SERVERS, free_addresses
from veilmatch_core.errors import AlreadyExists, Overloaded, Unavailable, UnknownSubject
from veilmatch_service.certificates import identity_of
from veilmatch_service.folders import Role
from veilmatch_service.link import Link

ADA, STRANGER = people(2)


def test_attempts_and_retries_are_counted_once_in_parallel_and_across_a_kill(site, admin):
    gallery = new_gallery(admin, max_failures=5, retry_delay=3600)
    with ThreadPoolExecutor(24) as pool:
        list(pool.map(lambda _: gallery.enrol("ada", ADA, template_id="0f" * 16), range(8)))
        assert gallery.templates("ada") == ["0f" * 16]
        with pytest.raises(AlreadyExists):
            gallery.enrol("bob", ADA, template_id="0f" * 16)
        assert all(pool.map(gallery.verify, ["ada"] * 48, [again(ADA)] * 48))
        guesses = list(pool.map(lambda _: outcome(gallery, "ada", STRANGER), range(48)))
    assert (guesses.count(False), guesses.count("wait")) == (5, 43)
    restart(site, kill=True)
    assert outcome(gallery, "ada", ADA) == "wait"
    veilmatch("unlock", gallery.name, "ada", config=site.admin)
    assert gallery.verify("ada", ADA)


def test_health_metrics_and_logs_follow_an_outage_and_hold_no_secret(own, admin):
    addresses = dict(zip(SERVERS, free_addresses(2), strict=True))
    for server, address in addresses.items():
        configure(own.folder / server, metrics=address)
    own.start()
    gallery, watched = new_gallery(admin, max_failures=2, hide_scores=False), addresses["dbserver"]
    gallery.enrol("ada-lovelace", ADA)
    assert gallery.verify("ada-lovelace", again(ADA)) and gallery.identify(again(ADA))
    with pytest.raises(UnknownSubject):
        gallery.verify("bob-lovelace", ADA)
    for ended in ("ok", "UnknownSubject"):
        assert metric(watched, "veilmatch_calls_total", method="Verify", outcome=ended) == 1
    assert metric(watched, "veilmatch_call_seconds_count", method="Verify") == 2
    for address in addresses.values():
        assert "lovelace" not in metrics(address)
        labels = set(re.findall(r'(?m)^veilmatch\w+{(\w+)="[^"]*",(\w+)=', metrics(address)))
        assert {name for pair in labels for name in pair} == {"le", "method", "outcome"}

    for server, address in addresses.items():
        expires = metric(address, "veilmatch_certificate_expiry_timestamp_seconds")
        assert expires == identity_of(own.folder / server).expires
    expires = metric(watched, "veilmatch_client_certificate_expiry_timestamp_seconds")
    assert expires == identity_of(own.admin).expires
    assert "\nveilmatch_last_backup_timestamp_seconds 0.0\n" in metrics(watched)
    admin.backup(own.folder / "backup")
    [backup] = admin.audit(action="backup")
    backed_up = metric(watched, "veilmatch_last_backup_timestamp_seconds")
    assert backed_up == pytest.approx(backup.time.timestamp(), abs=1e-3)
    for lock_after, subjects in ((1, ["ada"]), (2, ["ada", "bob"])):
        strict = new_gallery(admin, max_failures=1, retry_delay=3600, lock_after=lock_after)
        for subject in subjects:
            strict.enrol(subject, ADA)
        for subject in (*subjects, "nobody"):
            strict.verify(subject, STRANGER, conceal_unknown=True)
    locks = [metric(watched, "veilmatch_locked_subjects", until=end) for end in ("unlock", "time")]
    assert locks == [1, 2]

    with closing(Link(own.admin, Role.DBSERVER, settings_of(own).listen, HealthStub)) as link:

        def serving():
            reply = link.call(lambda stub: stub.Check(HealthCheckRequest()))
            return reply.status == HealthCheckResponse.SERVING

        eventually(lambda: serving() and metric(watched, "veilmatch_ready"))
        own.stop("authserver")
        eventually(lambda: not serving() and not metric(watched, "veilmatch_ready"))
        assert "authentication server" in veilmatch("status", config=own.admin, expect=2).stdout
        for _ in range(3):
            with pytest.raises(Unavailable):
                gallery.verify("ada-lovelace", ADA)
        assert not strict.erase("bob").purged
        assert metric(watched, "veilmatch_pending_purges", of="pages") == 1
        own.start("authserver")
        eventually(serving)
    eventually(lambda: not metric(watched, "veilmatch_pending_purges", of="pages"))
    assert gallery.verify("ada-lovelace", ADA), "an outage locks nobody out"
    admin.rotate_key()
    gallery.erase("ada-lovelace")
    own.stop()
    for server in SERVERS:
        for line in own.log(server).read_text().splitlines():
            entry = json.loads(line)
            assert entry.pop("timestamp") and entry["event"] != "fault"
            assert len(line) < 1000 and "lovelace" not in line
            assert not any(isinstance(field, float | list) for field in entry.values())


def test_overload_is_refused_searches_leave_room_and_sigterm_lets_calls_finish(own, admin):
    configure(own.folder / "dbserver", max_calls=8)
    for server in SERVERS:  # A fork would end without the interpreter's own shutdown.
        own.launch(server, env=os.environ)
    own.wait_until_ready()
    gallery, slow = new_gallery(admin, max_failures=20), new_gallery(admin, "ntru")
    gallery.enrol("ada", ADA)
    slow.enrol_many(ids(2000), people(2000))
    with ThreadPoolExecutor(16) as pool:
        search, verified = pool.submit(slow.identify, ADA), 0
        while not search.done():
            verified += gallery.verify("ada", ADA).match
        assert search.result() == ids(1) and verified > 3

        server = own.processes["dbserver"]
        with frozen(own, "authserver"):
            # Searches get four of the eight calls, and one client's leave one of those to others.
            searches = [pool.submit(gallery.identify, ADA) for _ in range(4)]
            [refused], searches = wait(searches, return_when="FIRST_COMPLETED")
            assert isinstance(refused.exception(), Overloaded)
            calls = [pool.submit(gallery.verify, "ada", ADA) for _ in range(4)]
            eventually(lambda: attempts_begun(own) == 4)
            calls.append(pool.submit(gallery.verify, "ada", ADA))
            eventually(lambda: attempts_begun(own) == 5)
            with pytest.raises(Overloaded):
                gallery.verify("ada", ADA)
            server.terminate()
            eventually(lambda: "stopping" in own.log("dbserver").read_text())
        assert all(call.result() for call in (*searches, *calls))
    assert server.wait() == 0
    own.processes["authserver"].terminate()
    assert own.processes["authserver"].wait() == 0


def test_a_signal_is_heard_at_whatever_point_it_interrupts_a_wait(own):
    program = """
        import signal, sys
        from pathlib import Path
        from veilmatch_authserver.server import SERVICE
        from veilmatch_service.serving import Process

        def signal_at_every_line(*_):
            signal.raise_signal(signal.SIGTERM)
            return signal_at_every_line

        process = Process(Path(sys.argv[1]), None, SERVICE)
        process._finish_loading()
        assert process._goes_on(0)
        sys.settrace(signal_at_every_line)
        assert not process._goes_on(60) and not process._goes_on(60)
        sys.settrace(None)
    """
    command = [sys.executable, "-c", textwrap.dedent(program), own.folder / "authserver"]
    assert subprocess.run(command, timeout=120).returncode == 0
