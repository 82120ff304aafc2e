"""The calls of database.proto: each checks rights, converts its request and runs an operation."""

from veilmatch_dbserver.service.administration import AdministrationCalls
from veilmatch_dbserver.service.challenges import ChallengeCalls
from veilmatch_dbserver.service.duplicates import DuplicateCalls
from veilmatch_dbserver.service.enrolment import EnrolmentCalls
from veilmatch_dbserver.service.galleries import GalleryCalls
from veilmatch_dbserver.service.records import RecordCalls
from veilmatch_dbserver.service.searches import SearchCalls
from veilmatch_dbserver.service.signing import SigningCalls
from veilmatch_proto.v1.database_pb2_grpc import DatabaseServicer


class DatabaseService(
    EnrolmentCalls,
    SearchCalls,
    ChallengeCalls,
    DuplicateCalls,
    GalleryCalls,
    RecordCalls,
    AdministrationCalls,
    SigningCalls,
    DatabaseServicer,
):
    pass
