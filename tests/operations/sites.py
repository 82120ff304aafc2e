"""What an operator does to a deployment, and what someone who holds its files and key can see."""

import os
import secrets
import shutil
from contextlib import closing, contextmanager
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from support import configure, eventually
from veilmatch import Client
from veilmatch.local import free_addresses
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_core import ntru, wire
from veilmatch_core.errors import SubjectLocked, Unavailable
from veilmatch_core.ring import ring_for
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import clear_templates
from veilmatch_dbserver.folder import DatabaseSettings
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import pages, schema
from veilmatch_dbserver.storage.database import Database
from veilmatch_service.folders import Role

LONG = bool(os.environ.get("VEILMATCH_LONG"))
long_run = pytest.mark.skipif(not LONG, reason="set VEILMATCH_LONG=1 for the long runs")


def ids(count, prefix="subject"):
    return [f"{prefix}-{number:06}" for number in range(count)]


def add_device(admin, folder, *roles, **limits):
    """A new client's name and a connection of its own."""
    name = f"device-{secrets.token_hex(4)}"
    admin.add_client(name, folder / name, roles, **limits)
    return name, Client.from_config(folder / name)


def outcome(gallery, subject, face):
    try:
        return gallery.verify(subject, face).match
    except SubjectLocked as error:
        return "disabled" if "unlock" in str(error) else "wait"


def restart(site, server="dbserver", kill=False):
    site.stop(server, kill=kill)
    site.start(server)


def is_ready(client):
    try:
        return bool(client.status())
    except Unavailable:
        return False


def warned(admin, words):
    return [warning for warning in admin.status().warnings if words in warning]


def wait_until_purged(admin):
    eventually(lambda: not warned(admin, "erased"))


def copy_server(site, server, name):
    """A second server from a copy of the first one's folder. Returns its address."""
    [address] = free_addresses(1)
    shutil.copytree(site.folder / server, site.folder / name)
    configure(site.folder / name, listen=address)
    return address


def second_server(site):
    """Starts another database server on the same PostgreSQL, and returns its address."""
    address = copy_server(site, "dbserver", "dbserver2")
    site.launch("dbserver2")
    configure(shutil.copytree(site.admin, site.folder / "admin2"), dbserver=address)
    with Client.from_config(site.folder / "admin2") as client:
        eventually(lambda: is_ready(client))
    return address


def settings_of(site):
    return DatabaseSettings.read(site.folder / "dbserver", Role.DBSERVER)


@contextmanager
def database_of(site):
    with closing(Database(settings_of(site).database, site.folder / "dbserver")) as database:
        yield database


def metrics(address):
    with build_opener(ProxyHandler({})).open(f"http://{address}/metrics") as reply:
        return reply.read().decode()


def metric(address, name, **labels):
    families = text_string_to_metric_families(metrics(address))
    return sum(s.value for f in families for s in f.samples if (s.name, s.labels) == (name, labels))


def attempts_begun(site):
    with database_of(site) as database, database.reading() as connection:
        return connection.exec_driver_sql("SELECT sum(failures) FROM attempts").scalar() or 0


def stored_pages(site, gallery=None):
    with database_of(site) as database, database.reading() as connection:
        statement = pages.WITH_BODIES.order_by(schema.pages.c.id)
        if gallery:
            statement = statement.join(schema.galleries).filter_by(name=gallery.name)
        return [Page(*row) for row in connection.execute(statement)]


def damage(site, page):
    body = page.body[:999] + bytes([page.body[999] ^ 1]) + page.body[1000:]
    with database_of(site) as database, database.writing() as connection:
        connection.execute(update(schema.ciphertexts).filter_by(id=page.id).values(body=body))


def secret_keys(site, server="authserver"):
    return KeyStore(site.folder / server).all()


def phases(key, words):
    ring = ring_for(key.parameters)
    product = key.ring.times(ring.to_words(ring.from_coefficients(words[1])))
    return ring.phases(product, words[0], ring.all_indices)


def _lanes(key, scheme, body):
    if scheme.name == "ntru":
        messages, _ = key.ntru.decrypt(scheme.unpack(body, scheme.lanes))
        return 2.0 * ntru.without_spare_bits(messages, scheme.bits) - 1
    values = phases(key, wire.ciphertext_from_bytes(body, key.parameters))
    values = scheme.decode(values) if scheme.name == "bfv" else values
    return values.reshape(scheme.lanes, -1)[:, : scheme.dim].astype(float)


def decryptable(key, gallery, stored, embeddings):
    """For each embedding, whether this key finds it in any lane, be that in use or not."""
    scheme = scheme_for(gallery.scheme, key.parameters, gallery.dim)
    wanted, best = clear_templates(scheme.kind, embeddings), np.zeros(len(embeddings))
    for page in stored:
        lanes = _lanes(key, scheme, page.body)
        lanes /= np.maximum(np.linalg.norm(lanes, axis=1, keepdims=True), 1e-9)
        best = np.maximum(best, (wanted @ lanes.T).max(axis=1))
    return best > 0.5


def fragments(body, step=1024):
    """Pieces of a ciphertext, at least one of which lies within any page of a database file."""
    return {body[at : at + 24] for at in range(0, len(body) - 24, step)} - {bytes(24)}


def found_in_files(folder, needles):
    """The needles that are in any file below this folder, or in any file's name."""
    found = set()
    for path in folder.rglob("*"):
        try:
            content = os.fsencode(path.name) + (path.read_bytes() if path.is_file() else b"")
        except FileNotFoundError:
            continue
        found.update(needle for needle in needles if needle in content)
    return found
