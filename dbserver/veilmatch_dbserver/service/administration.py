"""The calls that manage the deployment: clients, keys, backups and status."""

from collections.abc import Iterator

from google.protobuf.empty_pb2 import Empty

from veilmatch_core.errors import InvalidArgument
from veilmatch_core.names import checked_name
from veilmatch_dbserver.access import registry
from veilmatch_dbserver.access.gate import AuditedCall
from veilmatch_dbserver.client import Client
from veilmatch_dbserver.operations import rotation, status
from veilmatch_dbserver.operations.current_key import with_first_key
from veilmatch_dbserver.service.base import Calls, as_recorded
from veilmatch_dbserver.storage import backup, outcomes
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.calls import Context, caller_of
from veilmatch_service.roles import ClientRole, Grant


def _record(client: Client) -> pb.ClientRecord:
    grants = [pb.Grant(**vars(grant)) for grant in client.grants]
    return pb.ClientRecord(**{**vars(client), "grants": grants})


class AdministrationCalls(Calls):
    def AddClient(self, request: pb.ClientRecord, context: Context) -> pb.ClientRecord:
        name = checked_name(request.name, "client name")

        def add(call: AuditedCall) -> pb.ClientRecord:
            call.require_administrator()
            limits = (request.calls_per_second, request.misses_per_hour)
            grants = tuple(
                Grant.parse((grant.role, grant.gallery if grant.HasField("gallery") else None))
                for grant in request.grants
            )
            client = Client(name, grants, *limits, request.id, request.certificate_expires)
            with self.store.database.writing() as connection:
                registry.add(self.store, connection, client)
                call.receipt.settle(connection, reply := _record(client))
            return reply

        action = f"add client {name}"
        return self.gate.once(context, action, request, add, as_recorded(pb.ClientRecord))

    def ListClients(self, request: Empty, context: Context) -> pb.ClientRecords:
        self.gate.enter(context).require_administrator()
        clients = sorted(self.store.catalog.now().clients.values(), key=lambda client: client.name)
        return pb.ClientRecords(clients=map(_record, clients))

    def RevokeClient(self, request: pb.ClientName, context: Context) -> Empty:
        name = checked_name(request.name, "client name")

        def revoke(call: AuditedCall) -> Empty:
            call.require_administrator()
            if name == call.client.name:
                raise InvalidArgument("a client cannot revoke itself; use another administrator")
            client = registry.named(call.catalog, name)
            registry.revoke(self.store, client, call.receipt.settle_empty)
            return Empty()

        return self.gate.once(context, f"revoke client {name}", request, revoke, as_recorded(Empty))

    def ResumeClient(self, request: pb.ClientName, context: Context) -> Empty:
        name = checked_name(request.name, "client name")

        def resume(call: AuditedCall) -> Empty:
            call.require_administrator()
            with self.store.database.writing() as connection:
                registry.resume(connection, registry.named(call.catalog, name))
                call.receipt.settle(connection, Empty())
            return Empty()

        return self.gate.once(context, f"resume client {name}", request, resume, as_recorded(Empty))

    def RotateKey(self, request: Empty, context: Context) -> Iterator[pb.RotationProgress]:
        with self.gate.audited(context, "rotate key", request, reads=False) as call:
            call.require_administrator()
            with_first_key(call.backend, call.catalog)
            with self.rotations.slot(call.backend.caller):
                old = rotation.next_to_destroy(call.backend)
                with self.store.database.writing() as connection:
                    old = outcomes.pin_key(connection, call.receipt.copy, old)
                yield from rotation.rotate(call.backend, self.eraser, old)

    def Backup(self, request: Empty, context: Context) -> Iterator[pb.BackupPiece]:
        with self.gate.audited(context, "backup", request) as call:
            call.require_administrator()
            for piece in backup.pieces(self.store.database):
                yield pb.BackupPiece(data=piece)

    def GetStatus(self, request: Empty, context: Context) -> pb.Status:
        call = self.gate.enter(context)
        report = status.readiness(call.backend)
        report.grants.extend(_record(call.client).grants)
        report.problems.extend(call.backend.index.problems())  # These stop searches only.
        status.add_workers(self.shared, report)
        report.warnings.extend(
            status.expiry_warnings("the database server", self.certificate_expires)
        )
        own = (
            g for g in call.catalog.galleries.values() if call.client.may(g.name, ClientRole.ENROL)
        )
        report.warnings.extend(status.floor_warnings(self.store.database, own))
        if call.client.may(None, ClientRole.ADMINISTER):
            status.add_details(call.backend, self.eraser, self.store.catalog.now(), report)
        else:
            report.warnings.extend(
                status.expiry_warnings("this client", caller_of(context).expires)
            )
        return report
