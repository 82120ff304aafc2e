"""Sealed samples and the public-key way: their sizes, their keys, and who may use which."""

import time
from contextlib import ExitStack

import pytest
from google.protobuf.empty_pb2 import Empty

import veilmatch as vm
from operations.sites import add_device, damage, stored_pages
from support import ENCRYPTIONS, SCHEMES, again, new_gallery, people, raw, running_deployment
from veilmatch_core.errors import DamagedPage
from veilmatch_proto.v1.keys_pb2 import SealingKey
from veilmatch_service import signed_keys
from veilmatch_service.certificates import Authority
from veilmatch_service.folders import Role

FACES = people(200)
ADA = FACES[0]


@pytest.fixture(scope="module", params=[128, 256])
def site(request):
    with running_deployment(request.param, public_key_clients=True) as running:
        yield running


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_verification_uploads_under_8_kb(site, scheme):
    with site.client() as client:
        gallery = new_gallery(client, scheme)
        gallery.enrol("ada", ADA)
        answer = gallery.verify("ada", again(ADA))
        assert answer and 1500 < answer.trace.bytes_to_database < 8000


def test_every_call_works_both_ways_before_during_and_after_a_rotation(site):
    """Each client keeps the key that it had, and so meets each change by surprise."""
    with ExitStack() as stack:
        clients = [stack.enter_context(site.client(encryption=way)) for way in ENCRYPTIONS]
        admin, names = clients[0], [new_gallery(clients[0], scheme).name for scheme in SCHEMES]
        galleries = {name: [client.gallery(name) for client in clients] for name in names}

        def add_and_find(first):
            """Adds 17 subjects each way. Those of all earlier stages must still be found."""
            for ways in galleries.values():
                for start, gallery in zip((first, first + 17), ways, strict=True):
                    gallery.enrol(start, FACES[start])
                    rows = range(start + 1, start + 17)
                    assert gallery.enrol_many(rows, FACES[rows]).enrolled == 16
                for gallery in ways:
                    for i in range(0, first + 34, 17):
                        assert gallery.verify(i, again(FACES[i]))
                        assert gallery.verify(i + 16, again(FACES[i + 16]))
                    assert not gallery.verify(first, FACES[-1])
                    found = gallery.identify(FACES[1] * 1.2 + FACES[first + 17])
                    assert found == ["1", str(first + 17)]

        add_and_find(0)
        # A damaged page holds the rotation open, for as long as the test needs.
        obstacle, old_key = new_gallery(admin), admin.status().key_id
        obstacle.enrol("ada", ADA)
        damage(site, *stored_pages(site, obstacle))
        with pytest.raises(DamagedPage):
            admin.rotate_key()
        assert admin.status().rotating and admin.status().key_id != old_key
        add_and_find(34)
        admin.delete_gallery(obstacle.name)
        admin.rotate_key()
        admin.rotate_key()  # Now the key that the clients hold is destroyed, too.
        assert not admin.status().rotating
        add_and_find(68)


def test_by_default_a_clients_own_ciphertext_is_refused_and_that_is_no_strike(own, tmp_path):
    own.start()
    with own.client() as admin:
        staff = new_gallery(admin)
        staff.enrol("ada", ADA)
        name, device = add_device(admin, tmp_path, ("administer", staff.name))
        with device, vm.Client.from_config(tmp_path / name, encryption="public-key") as paper:
            gallery = paper.gallery(staff.name)
            for call in [gallery.verify, gallery.enrol, lambda _, face: gallery.identify(face)] * 2:
                with pytest.raises(vm.PermissionDenied, match="`public_key_clients = true`"):
                    call("ada", ADA)
            assert device.gallery(staff.name).verify("ada", ADA)
            assert gallery.enrol_many(range(9), FACES[1:10]).enrolled == 9  # It is always sealed.
        assert {client.state for client in admin.clients()} == {"active"}
        assert len(staff.templates("ada")) == 1


def test_an_unknown_encryption_is_named(deployment):
    for client_type in (vm.Client, vm.AsyncClient):
        with pytest.raises(vm.InvalidArgument, match='"sealed" or "public-key", not \'none\''):
            client_type.from_config(deployment.admin, encryption="none")


class Relay:
    """Stands for a database server that hands a client another sealing key than the current one."""

    def __init__(self, deployment, client):
        self.genuine = self.offered = raw(client, "GetSealingKey", Empty())
        self._authority = Authority.load(deployment.folder / "authserver", Role.AUTHSERVER)
        self._call, client._connection.call = client._connection.call, self._relayed
        self.samples = 0

    def _relayed(self, method, request, **options):
        self.samples += hasattr(request, "probe")
        reply = self._call(method, request, **options)
        return self.offered if isinstance(reply, type(self.genuine)) else reply

    def offer(self, *, signed=True, **changes):
        key = SealingKey.FromString(self.genuine.sealing_key)
        key.MergeFrom(SealingKey(**changes))
        body, signature = key.SerializeToString(), self.genuine.signature
        if signed:
            text = b"veilmatch sealing key 1\n" + body
            signature = self._authority.key.sign(text, signed_keys._ALGORITHM)
        self.offered = type(self.genuine)(sealing_key=body, signature=signature)


@pytest.fixture
def relayed(deployment, client):
    staff = new_gallery(client)
    staff.enrol("ada", ADA)
    with deployment.client() as door:
        yield Relay(deployment, door), door.gallery(staff.name)


def test_nothing_is_sealed_to_an_expired_or_unsigned_key(relayed):
    relay, gallery = relayed
    relay.offer(expires=int(time.time()) - 1)
    with pytest.raises(vm.WrongKey, match="expired"):
        gallery.verify("ada", ADA)
    relay.offer(signed=False, public_key=bytes(1216))
    with pytest.raises(vm.WrongKey, match="not signed"):
        gallery.verify("ada", ADA)
    relay.offered.signature = b""
    with pytest.raises(vm.WrongKey, match="not signed"):
        gallery.verify("ada", ADA)
    assert relay.samples == 0
    relay.offered = relay.genuine
    assert gallery.verify("ada", ADA)


def test_a_key_is_fetched_again_when_it_expires_and_an_older_one_is_refused(relayed, monkeypatch):
    relay, gallery = relayed
    assert gallery.verify("ada", ADA)
    key = SealingKey.FromString(relay.genuine.sealing_key)
    relay.offer(created_ns=key.created_ns - 1, expires=key.expires + 60)
    assert gallery.verify("ada", ADA)  # The key that it holds has not expired yet.
    monkeypatch.setattr(time, "time", lambda: key.expires + 1)
    with pytest.raises(vm.WrongKey, match="older key"):
        gallery.verify("ada", ADA)
    assert relay.samples == 2
    relay.offer(expires=key.expires + 60)
    assert gallery.verify("ada", ADA)
