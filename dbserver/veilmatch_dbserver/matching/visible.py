"""Decisions with scores visible to the key holder: one round, as in the paper."""

from veilmatch_core import randomness
from veilmatch_core.errors import ProtocolError
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.authservers import DEADLINE_SECONDS, AuthServers, scheme_id
from veilmatch_dbserver.keyring import Keyring
from veilmatch_dbserver.matching.conceal import conceal
from veilmatch_dbserver.matching.scores import Hit, Scores, hits_at
from veilmatch_proto.v1 import authentication_pb2 as pb


class VisibleDecider:
    def __init__(self, scheme: Scheme, keyring: Keyring, authservers: AuthServers) -> None:
        self._scheme, self._keyring, self._authservers = scheme, keyring, authservers

    def hits(
        self, scores: list[Scores], threshold: float, admission: pb.Admission | None
    ) -> list[Hit]:
        """The scores that reach the threshold, best first."""
        request = pb.VisibleScores(
            scheme=scheme_id(self._scheme), admission=admission, threshold=threshold
        )
        for part in scores:
            blur = randomness.within(int(self._scheme.blur * self._scheme.unit), len(part))
            evaluator = self._keyring.evaluator(part.key_id)
            request.scores.append(conceal(evaluator, part.ciphertext, part.positions, blur))
        seconds = DEADLINE_SECONDS + len(scores) / 100
        ranking = self._authservers.ask(lambda stub: stub.Rank, request, seconds).hits
        if len(set(ranking)) != len(ranking) or max(ranking, default=0) >= sum(map(len, scores)):
            raise ProtocolError("the authentication server ranked scores that it was not sent")
        return hits_at(scores, ranking)

    def best(self, subjects: dict[Hit, str], threshold: float, top: int) -> list[str]:
        return list(dict.fromkeys(subjects.values()))[:top]
