"""Servers that stop, die, hang and come back."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import pytest

import veilmatch as vm
from support import eventually, frozen, new_gallery, people, running_deployment

FACES = people(2000)


@pytest.fixture(scope="module")
def servers():
    with running_deployment() as running:
        yield running


@pytest.fixture
def staff(servers):
    with servers.client() as client:
        gallery = new_gallery(client)
        gallery.enrol("ada", FACES[0])
        yield gallery


def in_time(call):
    """Repeats a call whose deadline is so short that a busy machine can miss it."""

    def attempt():
        with suppress(vm.DeadlineExceeded):
            return [call()]

    return eventually(attempt)[0]


def start_unseen(servers, server):
    """Asking for the status would reconnect the two servers before the call that is tested."""
    servers.log(server).unlink()
    servers.launch(server)
    eventually(lambda: '"serving"' in servers.log(server).read_text())


@pytest.mark.parametrize(
    ("server", "title"), [("authserver", "authentication"), ("dbserver", "database")]
)
def test_the_first_call_after_a_restart_works(servers, staff, server, title):
    servers.stop(server)
    for call in (staff.verify, staff.enrol, lambda _, face: staff.identify(face)):
        with pytest.raises(vm.Unavailable, match=f"the {title} server at .* cannot be reached"):
            call("ada", FACES[0])
    start_unseen(servers, server)
    assert staff.verify("ada", FACES[0])
    servers.stop(server, kill=True)
    start_unseen(servers, server)
    assert staff.identify(FACES[0]) == ["ada"]
    assert staff.info().templates == 1


@pytest.mark.parametrize("server", ["authserver", "dbserver"])
def test_a_hung_server_ends_in_a_deadline(servers, staff, server):
    with servers.client(timeout=1.5) as hasty:
        gallery = in_time(lambda: hasty.gallery(staff.name))
        with frozen(servers, server):
            for call in (gallery.verify, lambda _, face: gallery.identify(face)):
                with pytest.raises(vm.DeadlineExceeded, match="did not answer in time"):
                    call("ada", FACES[0])
        assert staff.verify("ada", FACES[0]) and in_time(lambda: gallery.verify("ada", FACES[0]))


def test_a_call_past_the_limit_is_refused_at_once(servers, staff):
    with ThreadPoolExecutor(65) as pool:
        with frozen(servers, "authserver"):
            calls = [pool.submit(staff.enrol, i, FACES[i]) for i in range(65)]
            assert isinstance(next(as_completed(calls)).exception(), vm.Overloaded)
        stored = sum(call.exception() is None for call in calls)
    assert staff.info().templates == 1 + stored > 1


def test_closing_ends_a_waiting_call(servers):
    client = servers.client()
    assert client.status()
    with ThreadPoolExecutor() as pool, frozen(servers, "dbserver"):
        waiting = pool.submit(client.status)
        eventually(waiting.running)
        client.close()
        for call in (waiting.result, client.status):
            with pytest.raises(vm.Unavailable, match="was closed"):
                call()


def test_acknowledged_enrolments_survive_a_kill(servers, staff):
    acknowledged = []

    def enrol_until_it_fails():
        for i in range(1, 400):
            staff.enrol(i, FACES[i])
            acknowledged.append(i)

    def kill_midway(done, total):
        if done == 1024:
            eventually(lambda: len(acknowledged) > 10)
            servers.stop("dbserver", kill=True)

    with ThreadPoolExecutor() as pool:
        enrolling = pool.submit(enrol_until_it_fails)
        with pytest.raises(vm.Unavailable):
            staff.enrol_many(range(400, 2000), FACES[400:], progress=kill_midway)
        assert isinstance(enrolling.exception(), vm.Unavailable)
    servers.start("dbserver")
    assert all(staff.verify(i, FACES[i]) for i in acknowledged)
    report, size = staff.enrol_many(range(400, 2000), FACES[400:]), staff.info()
    assert report.enrolled and report.skipped and report.enrolled + report.skipped == 1600
    assert size.templates == size.subjects
    assert staff.identify(FACES[1999]) == ["1999"]


def test_whoever_is_imported_again_after_an_erasure_outlives_a_restart(servers, staff):
    staff.enrol_many(range(8), FACES[1:9])
    staff.erase(3)
    assert staff.enrol_many(range(8), FACES[1:9], include_erased=True).enrolled == 1
    servers.stop("dbserver")
    servers.start("dbserver")
    assert staff.verify(3, FACES[4])
