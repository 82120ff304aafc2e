"""Both servers inside the test, on TLS and SQLite, so that it holds the key and sees traffic."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import numpy as np

from support import ENCRYPTIONS
from veilmatch.local import free_addresses
from veilmatch_authserver import folder as auth_folder
from veilmatch_authserver import phases
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_authserver.server import SERVICE
from veilmatch_authserver.service import AuthenticationService
from veilmatch_core.encryption import Encryptor
from veilmatch_core.protocols import sealing
from veilmatch_core.protocols.concealment import conceal
from veilmatch_dbserver import folder as db_folder
from veilmatch_dbserver.authservers import AuthServers
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.index.cache import BlockCache
from veilmatch_dbserver.index.shard import Shard
from veilmatch_dbserver.keyring import Keyring
from veilmatch_dbserver.matching.samples import PublicKeySample, Sample, SealedSample
from veilmatch_dbserver.operations import enrolment, galleries, identification, verification
from veilmatch_dbserver.operations.current_key import with_first_key
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_dbserver.storage.store import Store
from veilmatch_dbserver.storage.templates import Template
from veilmatch_dbserver.threads import BackgroundPool
from veilmatch_proto.v1 import database_pb2
from veilmatch_service import allocator
from veilmatch_service.calls import guarded
from veilmatch_service.folders import Role
from veilmatch_service.messages import concealed_to_message
from veilmatch_service.signed_keys import verified_sealing_key


class Recorder:
    """Stands before the authentication server's calls. `tamper` may change each reply."""

    def __init__(self, service):
        self.received, self.sent, self.tamper = [], [], None
        for method in SERVICE.descriptor.methods:
            call = getattr(service, method.name)
            recorded = self._recorded(call, method.client_streaming)
            setattr(self, method.name, guarded(method.name, recorded, SERVICE.callers, False))

    def _in(self, request):
        self.received.append(request)
        return request

    def _recorded(self, call, takes_a_stream):
        def reply(request, context):
            reply = call(map(self._in, request) if takes_a_stream else self._in(request), context)
            self.sent.append(reply)
            return self.tamper(reply) if self.tamper else reply

        return reply


class Parties:
    def __init__(self, folder, security=128):
        allocator.tune()
        self.encryption = "sealed"
        auth, db, [address] = folder / "authserver", folder / "dbserver", free_addresses(1)
        auth_folder.create_folder(auth, address, security)
        db_folder.create_folder(db, address, address)
        shutil.copy(auth / Role.AUTHSERVER.authority, db)
        self.keys = KeyStore(auth)
        [self.key] = self.keys.all()
        self.parameters, self.encryptor = self.key.parameters, Encryptor(self.key.public)
        self.recorder = Recorder(AuthenticationService(auth, self.keys))
        self._server = grpc.server(
            ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", -1)]
        )
        SERVICE.register(self.recorder, self._server)
        pair = [(auth / name).read_bytes() for name in ("tls.key", "tls.pem")]
        trusted = (db / Role.DBSERVER.authority).read_bytes()
        self._server.add_secure_port(address, grpc.ssl_server_credentials([pair], trusted, True))
        self._server.start()

        self.store = Store.of(db, db_folder.DatabaseSettings.read(db, Role.DBSERVER))
        self.store.prepare()
        authservers = AuthServers(db, [address])
        keyring = Keyring(db, authservers)
        index = Shard(self.store.database, keyring.evaluator, BlockCache(db / "cache"), 2)
        self.backend = Backend(
            self.store, authservers, keyring, index, BackgroundPool(2, "exchange")
        )
        with_first_key(self.backend, self.store.catalog.now())
        keyring.base_transfers(self.key.id)
        self.sealing_key = verified_sealing_key(keyring.sealing_key(self.key.id), db)
        self.evaluator, self.eraser = keyring.evaluator(self.key.id), Eraser(self.backend)

    def close(self):
        self.backend.authservers.close()
        self._server.stop(0).wait()
        self.store.database.close()

    def gallery(self, scheme="ckks", dim=512, **settings):
        """Made as a client would, and then given its settings as the host would."""
        usual = {"threshold": 0.4, "identify_threshold": 0.4, "max_failures": 0}
        request = database_pb2.CreateGalleryRequest(
            name=os.urandom(8).hex(), scheme=scheme, dim=dim, settings=usual
        )
        ref = database_pb2.GalleryRef(
            name=galleries.create(self.store, self.parameters, request).name
        )
        with self.store.database.writing() as connection:
            changes = database_pb2.GallerySettings(**settings)
            return galleries.change(self.store, connection, ref, changes, by_host=True)

    def encrypt(self, gallery, embeddings):
        """Returns the embeddings as a ciphertext under the public key."""
        templates = gallery.scheme.templates(np.atleast_2d(embeddings))
        return gallery.scheme.encrypt(self.encryptor, templates)

    def seal(self, gallery, templates, context=b"a call"):
        sealed = sealing.seal(self.sealing_key, gallery.scheme, context, templates)
        return SealedSample(self.key.id, context, sealed)

    def sample(self, gallery, face):
        """Protects an embedding in this instance's way. Samples and ciphertexts pass through."""
        if isinstance(face, Sample):
            return face
        if isinstance(face, bytes):
            return PublicKeySample(self.key.id, face)
        if self.encryption == "public-key":
            return PublicKeySample(self.key.id, self.encrypt(gallery, face))
        return self.seal(gallery, gallery.scheme.templates(face[None]))

    def each_way(self):
        """Has samples sealed in the first turn of a loop, and under the public key in the next."""
        try:
            for self.encryption in ENCRYPTIONS:
                yield self.encryption
        finally:
            self.encryption = "sealed"

    def _template(self, subject):
        return Template(os.urandom(16), str(subject), self.store.pseudonyms.of(str(subject)))

    def enrol(self, gallery, subject, embedding):
        sample = self.sample(gallery, embedding)
        enrolment.enrol(self.backend, gallery, self._template(subject), sample)

    def fill(self, gallery, embeddings, first=0):
        """Subjects are numbered from `first`, and take the lanes of their numbers."""
        lanes = gallery.scheme.lanes
        start = min(-first % lanes, len(embeddings))
        stop = start + (len(embeddings) - start) // lanes * lanes
        for i in range(start):
            self.enrol(gallery, first + i, embeddings[i])
        for at in range(start, stop, size := 16 * lanes):
            rows = range(at, min(at + size, stop))
            sample = self.seal(gallery, gallery.scheme.templates(embeddings[rows]))
            batch = [self._template(first + i) for i in rows]
            enrolment.import_pages(self.backend, gallery, batch, sample)
        for i in range(stop, len(embeddings)):
            self.enrol(gallery, first + i, embeddings[i])

    def verify(self, gallery, subject, probe):
        arguments = (gallery, str(subject), [self.key.id], self.sample(gallery, probe))
        unlimited = SimpleNamespace(attempt=lambda gallery, pseudonym, decide: decide())
        return verification.verify(self.backend, unlimited, *arguments, conceal_unknown=False)

    def identify(self, gallery, probe, top=5):
        return identification.identify(
            self.backend, gallery, [self.key.id], [self.sample(gallery, probe)], top
        )[0]

    def decrypt(self, concealed):
        return phases.decrypt(self.keys, concealed)

    def scores(self, gallery, probe):
        """Returns the probe's scores against the whole gallery, as its decider takes them."""
        probes = self.sample(gallery, probe).as_probe(self.backend.matcher(gallery), [self.key.id])
        return identification.scan(self.backend, gallery, probes).scores

    def raw_scores(self, gallery, probe):
        """Returns every similarity by lane, which no party of a real deployment can compute."""
        scores = {}
        for part in self.scores(gallery, probe):
            values = self.phases(part.ciphertext, part.indices) / gallery.scheme.unit
            scores.update(zip(part.lane_numbers.tolist(), values, strict=True))
        return scores

    def phases(self, ciphertext, indices):
        return self.decrypt(concealed_to_message(conceal(self.evaluator, ciphertext, indices)))

    def seen_during(self, action):
        """What the authentication server received, and what it sent."""
        self.recorder.received, self.recorder.sent = [], []
        action()
        return self.recorder.received, self.recorder.sent
