"""The call that issues a challenge. Its answer comes as the sample of an ordinary call."""

from veilmatch_dbserver.operations import challenges
from veilmatch_dbserver.service.base import Calls
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.calls import Context
from veilmatch_service.challenges import checked_subject
from veilmatch_service.roles import ClientRole


class ChallengeCalls(Calls):
    def IssueChallenge(self, request: pb.ChallengeRequest, context: Context) -> pb.ChallengeReply:
        call = self.gate.enter(context)
        subject = checked_subject(request.action, request.subject or None)
        role = ClientRole(request.action)
        gallery = call.gallery(request.gallery, role)
        if role is ClientRole.IDENTIFY:
            gallery.require_searchable()
        text = challenges.issue(call.backend, gallery, call.catalog.key_ids[0], role, subject)
        return pb.ChallengeReply(challenge=text)
