"""Run with VEILMATCH_LONG=1 and `-s`, which shows the figures."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from operations.sites import add_device, decryptable, ids, long_run, secret_keys, stored_pages
from support import SCHEMES, again, new_gallery, people
from veilmatch_core.errors import UnknownSubject

pytestmark = [long_run, pytest.mark.timeout(3600)]

CLIENTS, LOAD_SECONDS, RESIDENTS = 32, 600, 320


@pytest.mark.parametrize("scheme", SCHEMES)
def test_verifications_run_throughout_a_rotation_of_100_000_templates(own, admin, scheme):
    own.start()
    gallery, subjects, faces = new_gallery(admin, scheme), ids(100_000), people(100_000)
    gallery.enrol_many(subjects, faces)
    [old], chance, calls = secret_keys(own), random.Random(0), 0
    with own.client() as other, ThreadPoolExecutor(1) as pool:
        started, rotation = time.monotonic(), pool.submit(other.rotate_key)
        while not rotation.done():
            i = chance.randrange(1, len(faces))
            assert gallery.verify(subjects[i], again(faces[i]))
            assert not gallery.verify(subjects[i], faces[i - 1])
            calls += 2
        rotation.result()
    print(f"\n{scheme}: rotated in {time.monotonic() - started:.0f} s, {calls} verifications")
    [new], stored, sample = secret_keys(own), stored_pages(own), faces[::1000]
    assert decryptable(new, gallery, stored, sample).all()
    assert not decryptable(old, gallery, stored, sample).any()


def mixed_calls(client, names, number, stop):
    chance, done = random.Random(number), Counter()
    subjects, faces = ids(RESIDENTS), people(RESIDENTS)
    galleries = [client.gallery(name) for name in names]
    for turn in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        gallery, i = chance.choice(galleries), chance.randrange(RESIDENTS)
        [stranger] = people(1, seed=[1, number, turn])
        [kind] = chance.choices(["genuine", "impostor", "search", "visit"], [55, 30, 10, 5])
        if kind == "genuine":
            assert gallery.verify(subjects[i], again(faces[i], seed=turn))
        elif kind == "impostor":
            assert not gallery.verify(subjects[i], stranger)
        elif kind == "search":
            probe, expected = (again(faces[i]), [subjects[i]]) if turn % 2 else (stranger, [])
            assert gallery.identify(probe) == expected
        else:
            gallery.enrol(visitor := f"visitor-{number}-{turn}", stranger)
            assert gallery.verify(visitor, again(stranger))
            assert gallery.erase(visitor).templates == 1
            with pytest.raises(UnknownSubject):
                gallery.verify(visitor, stranger)
        done[kind] += 1
    return done


def test_ten_minutes_of_mixed_load_give_no_wrong_answer_and_memory_stays_flat(own, admin, tmp_path):
    own.start()
    galleries = [new_gallery(admin, scheme, max_failures=1000) for scheme in SCHEMES]
    for gallery in galleries:
        gallery.enrol_many(ids(RESIDENTS), people(RESIDENTS))
    names, stop, megabytes = [gallery.name for gallery in galleries], threading.Event(), []
    servers = [psutil.Process(process.pid) for process in own.processes.values()]
    clients = [add_device(admin, tmp_path, "administer")[1] for _ in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        work = [pool.submit(mixed_calls, c, names, i, stop) for i, c in enumerate(clients)]
        deadline = time.monotonic() + LOAD_SECONDS
        while time.monotonic() < deadline and not any(part.done() for part in work):
            megabytes.append([server.memory_info().rss / 1e6 for server in servers])
            time.sleep(1)
        stop.set()
        done = sum((part.result() for part in work), Counter())
    minutes = np.array([np.median(part, axis=0) for part in np.array_split(megabytes, 10)])
    print(f"\n{dict(done)}\nMB each minute, {list(own.processes)}: {minutes.T.round().tolist()}")
    assert (minutes[-1] < 1.1 * minutes[4]).all()
