import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from operations.sites import decryptable, ids, restart, secret_keys, stored_pages, wait_until_purged
from support import again, configure, new_gallery, people
from veilmatch_core.errors import StorageError

SUBJECTS, FACES = ids(2000), people(2000)


@pytest.fixture
def full_disk(own):
    """Gives a context in which the database server's disk is all but full."""
    folder = own.folder / "dbserver"
    (disk := folder / "disk").mkdir()
    configure(folder, database="sqlite:///disk/db", ledger="disk/ledger.log")
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]
    mounted = shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode
    shutil.move(folder / "ledger.log", disk)

    @contextmanager
    def filled():
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - (1 << 20)))
        yield
        (disk / "filler").unlink()

    @contextmanager
    def limited():
        server = psutil.Process(own.processes["dbserver"].pid)
        before = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (2 << 20, before[1]))
        yield
        server.rlimit(psutil.RLIMIT_FSIZE, before)

    yield filled if mounted else limited
    own.stop()
    if mounted:
        subprocess.run(["umount", disk], check=True)


def test_a_full_disk_gives_an_error_and_loses_nothing(own, admin, full_disk):
    own.start()
    gallery, count = new_gallery(admin), 64
    gallery.enrol_many(SUBJECTS[:count], FACES[:count])
    with full_disk():
        with pytest.raises(StorageError, match="disk"):
            gallery.enrol_many(SUBJECTS[1000:], FACES[1000:])
        with pytest.raises(StorageError, match="disk"):
            while count < 1000:
                gallery.enrol(SUBJECTS[count], FACES[count])
                count += 1
        with suppress(StorageError):  # The journal may have room to be used again.
            admin.rotate_key()
        with suppress(StorageError):
            assert not gallery.verify(SUBJECTS[0], FACES[1])
    assert gallery.verify(SUBJECTS[count - 1], again(FACES[count - 1]))
    restart(own, kill=True)
    admin.rotate_key()
    gallery.erase(SUBJECTS[0])
    wait_until_purged(admin)
    assert gallery.subjects() in (SUBJECTS[1:count], SUBJECTS[1 : count + 1])
    assert decryptable(*secret_keys(own), gallery, stored_pages(own), FACES[1:count]).all()
