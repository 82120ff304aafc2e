"""A client with a list of database servers."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from google.protobuf.empty_pb2 import Empty

from lossy_proxy import Fault, LossyProxy
from operations.sites import ids, second_server, settings_of
from support import configure, new_gallery, people, veilmatch
from veilmatch import Client, aio
from veilmatch.folder import ClientSettings
from veilmatch.local import free_addresses
from veilmatch_core.errors import ConfigError, DeadlineExceeded, InvalidArgument, Unavailable

[ADA] = people(1)


def folder_with(deployment, tmp_path, dbserver):
    configure(shutil.copytree(deployment.admin, tmp_path / "listed"), dbserver=dbserver)
    return tmp_path / "listed"


def test_every_kind_of_client_passes_over_an_absent_server(deployment, tmp_path):
    addresses = [*free_addresses(1), settings_of(deployment).listen]
    folder = folder_with(deployment, tmp_path, addresses)
    with Client.from_config(folder) as client:
        gallery = new_gallery(client)
        gallery.enrol("ada", ADA)
        client.add_client(gallery.name, tmp_path / "device", ["verify"])
    assert ClientSettings.read(tmp_path / "device").addresses == addresses

    async def verify():
        async with aio.AsyncClient.from_config(tmp_path / "device") as device:
            return await (await device.gallery(gallery.name)).verify("ada", ADA)

    assert asyncio.run(verify())
    veilmatch("status", config=folder)


def test_a_call_that_is_cut_off_ends_once_elsewhere_and_a_silent_server_is_left(
    deployment, tmp_path
):
    address = settings_of(deployment).listen
    with closing(LossyProxy(address)) as first, closing(LossyProxy(address)) as second:
        folder = folder_with(deployment, tmp_path, [first.address, second.address])
        with Client.from_config(folder) as client:
            gallery = new_gallery(client)
            gallery.enrol("ada", ADA)
            first.fault = Fault("vanish", from_bytes=2000)
            gallery.enrol("ada", ADA)
            assert first.struck and len(gallery.templates("ada")) == 2
            first.fault = Fault("lose")
            assert gallery.verify("ada", ADA) and first.fault, "it stays with the one that answered"
        with Client.from_config(folder, timeout=1) as client:
            first.fault = Fault("stall", seconds=30)
            with pytest.raises(DeadlineExceeded):
                client.galleries()
            assert client._connection.link.call(lambda stub: stub.GetStatus(Empty())).key_id


def test_with_no_server_left_the_error_names_one(deployment, tmp_path):
    addresses = free_addresses(2)
    with (
        Client.from_config(folder_with(deployment, tmp_path, addresses)) as client,
        pytest.raises(Unavailable, match=addresses[0]),
    ):
        client.galleries()


@pytest.mark.parametrize("dbserver", [[], [7441], ["a:1", ["b:2"]], 7441, ["a:1", "no port"]])
def test_a_bad_list_is_refused(deployment, tmp_path, dbserver):
    with pytest.raises((ConfigError, InvalidArgument), match="HOST:PORT"):
        Client.from_config(folder_with(deployment, tmp_path, dbserver))


def test_enrolments_go_on_while_one_of_two_servers_is_killed(own, postgres_url, tmp_path):
    configure(own.folder / "dbserver", database=postgres_url)
    own.start()
    folder = folder_with(own, tmp_path, [settings_of(own).listen, second_server(own)])
    with Client.from_config(folder) as client, ThreadPoolExecutor(4) as pool:
        gallery = new_gallery(client)
        calls = [
            pool.submit(gallery.enrol, *each) for each in zip(ids(40), people(40), strict=True)
        ]
        calls[8].result()
        own.stop("dbserver", kill=True)
        enrolled = [[call.result()] for call in calls]
        assert list(map(gallery.templates, ids(40))) == enrolled
