"""Certificates, raw requests, health and reflection."""

import itertools
import os
import secrets
import shutil
import socketserver
import ssl
import threading
from contextlib import suppress

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import veilmatch as vm
from support import ForkedDeployment, configure, eventually, new_gallery, people, raw
from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_core.encryption import Encryptor
from veilmatch_core.parameters import parameters_for
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.authentication_pb2_grpc import AuthenticationStub
from veilmatch_proto.v1.database_pb2_grpc import DatabaseStub
from veilmatch_service import certificates, folders
from veilmatch_service.folders import Role
from veilmatch_service.link import Link

[ADA] = people(1)
FILES = (
    "tls.pem",
    "tls.key",
    *(f"{n}-authority.pem" for n in ("clients", "dbserver", "authserver")),
)
SWAPS = [swap for size in range(1, 6) for swap in itertools.combinations(FILES, size)]


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    other = ForkedDeployment(tmp_path_factory.mktemp("foreign"))
    other.init()
    return other


@pytest.fixture(scope="module")
def staff(client):
    gallery = new_gallery(client)
    gallery.enrol("ada", ADA)
    return gallery


@pytest.fixture
def copy(deployment, tmp_path):
    return shutil.copytree(deployment.admin, tmp_path / "admin")


def verify_from(folder, gallery):
    with vm.Client.from_config(folder) as client:
        return client.gallery(gallery.name).verify("ada", ADA)


def address_of(deployment, server):
    return folders.read_config(deployment.folder / server, server)["listen"]


def link_to(deployment, server, folder, stub_type):
    return Link(folder, server, address_of(deployment, server), stub_type)


def reissue(folder, role, days=1):
    for name in ("tls.pem", "tls.key"):
        (folder / name).unlink()
    certificates.Authority.load(folder, Role.ADMIN).issue(folder, role, "claimant", days)


@pytest.mark.parametrize("swapped", SWAPS, ids="+".join)
def test_files_of_another_deployment_are_named(copy, foreign, staff, swapped):
    for name in swapped:
        shutil.copy(foreign.admin / name, copy)
    only_the_signer = swapped == ("authserver-authority.pem",)
    with pytest.raises(
        vm.WrongKey if only_the_signer else vm.Unauthenticated, match=r"\.pem|deployment"
    ):
        verify_from(copy, staff)
    assert staff.verify("ada", ADA)


@pytest.mark.parametrize("name", [*FILES, "config.toml"])
def test_a_missing_or_damaged_file_is_named(copy, staff, name):
    assert verify_from(copy, staff)
    for damage in (
        lambda file: file.write_bytes(file.read_bytes()[:9]),
        lambda file: file.unlink(),
    ):
        damage(copy / name)
        with pytest.raises(vm.ConfigError, match=name):
            verify_from(copy, staff)


def test_a_folder_of_the_wrong_kind_is_named(deployment, copy):
    for folder, cause in [
        (deployment.folder, "/admin"),
        (deployment.folder / "dbserver", "folder of the dbserver"),
        (copy / "absent", "veilmatch init"),
        (None, "path"),
    ]:
        with pytest.raises(vm.ConfigError, match=cause):
            vm.Client.from_config(folder)
    with pytest.raises(vm.ConfigError, match="timeout"):
        vm.Client.from_config(copy, timeout=0)


def test_an_expired_certificate_says_how_to_renew_it(copy):
    reissue(copy, Role.ADMIN, days=-1)
    with pytest.raises(vm.Unauthenticated, match="veilmatch renew"):
        vm.Client.from_config(copy)


def test_a_client_does_not_take_the_other_server_for_its_own(deployment, copy, staff):
    configure(copy, dbserver=address_of(deployment, "authserver"))
    with pytest.raises(vm.Unauthenticated, match="another server's"):
        verify_from(copy, staff)


@pytest.mark.parametrize("stalls", [False, True], ids=["before the handshake", "after it"])
def test_a_server_that_breaks_off_or_stalls_is_not_taken_for_a_refusal(deployment, copy, stalls):
    if stalls and not os.environ.get("VEILMATCH_LONG"):
        pytest.skip("set VEILMATCH_LONG=1 to wait out two attempts to connect")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*(deployment.folder / "dbserver" / name for name in FILES[:2]))
    tls.set_alpn_protocols(["h2"])

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if stalls:
                with suppress(OSError), tls.wrap_socket(self.request, server_side=True) as stream:
                    while stream.recv(4096):
                        pass

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        configure(copy, dbserver=f"127.0.0.1:{server.server_address[1]}")
        with vm.Client.from_config(copy) as client, pytest.raises(vm.Unavailable):
            client.status()
        server.shutdown()


def check_health(stub):
    return stub.Check(health_pb2.HealthCheckRequest(), timeout=30).status


@pytest.mark.parametrize("role", [Role.ADMIN, Role.CLIENT, Role.DBSERVER])
def test_the_authentication_server_answers_nobody_from_the_clients_authority(
    deployment, copy, role
):
    reissue(copy, role)
    shutil.copy(copy / Role.ADMIN.authority, copy / Role.DBSERVER.authority)  # Past the own check.
    link = link_to(deployment, Role.AUTHSERVER, copy, health_pb2_grpc.HealthStub)
    with pytest.raises(vm.Unauthenticated, match="hung up"):
        link.call(check_health)


def test_the_database_server_refuses_a_client_that_claims_its_role(deployment, copy):
    reissue(copy, Role.DBSERVER)
    trusted, key, chain = (folders.read(copy, n) for n in (FILES[3], "tls.key", "tls.pem"))
    for credentials, code in [
        (grpc.ssl_channel_credentials(trusted, key, chain), grpc.StatusCode.PERMISSION_DENIED),
        (grpc.ssl_channel_credentials(trusted), grpc.StatusCode.UNAVAILABLE),
    ]:
        address, options = address_of(deployment, "dbserver"), [("grpc.enable_http_proxy", 0)]
        with grpc.secure_channel(address, credentials, options) as channel:
            with pytest.raises(grpc.RpcError) as refusal:
                DatabaseStub(channel).ListGalleries(Empty(), timeout=30)
            assert refusal.value.code() is code


@pytest.mark.parametrize(
    ("server", "caller", "service"),
    [(Role.DBSERVER, "admin", "Database"), (Role.AUTHSERVER, "dbserver", "Authentication")],
)
def test_health_and_reflection(deployment, server, caller, service):
    folder = deployment.folder / caller
    health = link_to(deployment, server, folder, health_pb2_grpc.HealthStub)
    eventually(lambda: health.call(check_health) == health_pb2.HealthCheckResponse.SERVING)
    request, name = reflection_pb2.ServerReflectionRequest, f"veilmatch.v1.{service}"
    requests = [request(list_services=""), request(file_containing_symbol=name)]
    reflection = link_to(deployment, server, folder, reflection_pb2_grpc.ServerReflectionStub)
    listed, file = reflection.call(lambda stub: list(stub.ServerReflectionInfo(iter(requests))))
    assert name in [each.name for each in listed.list_services_response.service]
    assert file.file_descriptor_response.file_descriptor_proto


def test_a_call_that_the_server_lacks_is_a_protocol_error(deployment):
    link = link_to(deployment, Role.DBSERVER, deployment.admin, AuthenticationStub)
    with pytest.raises(vm.ProtocolError, match="UNIMPLEMENTED"):
        link.call(lambda stub: stub.AdmitRing(Empty(), timeout=30))


@pytest.mark.parametrize("scheme", ["ckks", "bfv", "ntru"])
def test_a_bad_ciphertext_is_named_and_the_next_call_works(client, scheme):
    gallery = new_gallery(client, scheme)
    gallery.enrol("ada", ADA)
    encoder = gallery._encoder
    template = encoder.templates(ADA[None])
    good, alien = (
        pb.Sample(key_id=key.id, ciphertext=encoder.scheme.encrypt(Encryptor(key), template))
        for key in (client._connection.public_key(), SecretKey.generate(parameters_for(128)).public)
    )
    body, ref = good.ciphertext, pb.GalleryRef(name=gallery.name)
    for key_id, ciphertext, error, cause in [
        (good.key_id, body[:-1], vm.MalformedCiphertext, "bytes"),
        (good.key_id, body + b"\0", vm.MalformedCiphertext, "bytes"),
        (good.key_id, b"", vm.MalformedCiphertext, "0 bytes"),
        (good.key_id, b"\xff" * len(body), vm.MalformedCiphertext, "range|refused|spare"),
        (alien.key_id, alien.ciphertext, vm.WrongKey, "key"),
        (good.key_id, alien.ciphertext, vm.MalformedCiphertext, "key|refused"),
        (good.key_id, bytes(16 << 20), vm.LimitExceeded, "too large"),
        (good.key_id, bytes((16 << 20) - 1000), vm.MalformedCiphertext, "bytes"),
    ]:
        sample = pb.Sample(key_id=key_id, ciphertext=ciphertext)
        for method, fields in {
            "Verify": {"subject": "ada", "probe": sample},
            "Identify": {"top": 1, "probe": sample},
            "Enrol": {"subject": "eve", "template": sample, "template_id": secrets.token_hex(16)},
        }.items():
            with pytest.raises(error, match=cause):
                raw(client, method, getattr(pb, f"{method}Request")(gallery=ref, **fields))
        assert gallery.verify("ada", ADA)
    assert gallery.subjects() == ["ada"]


@pytest.mark.parametrize("method", ["Verify", "Identify", "Enrol", "Import", "CreateGallery"])
def test_an_empty_request_is_a_bad_argument(client, method):
    with pytest.raises(vm.InvalidArgument):
        raw(client, method, Empty())
