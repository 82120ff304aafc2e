"""From encrypted scores to hits, with the key holder's help."""

from abc import ABC, abstractmethod

from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.authservers import AuthServers
from veilmatch_dbserver.keyring import Keyring
from veilmatch_dbserver.matching.scores import Hit, Scores
from veilmatch_proto.v1 import authentication_pb2 as pb


class Decider(ABC):
    def __init__(self, scheme: Scheme, keyring: Keyring, authservers: AuthServers) -> None:
        self.scheme, self.keyring, self.authservers = scheme, keyring, authservers

    @abstractmethod
    def hits(self, evidence: pb.Admission, scores: list[Scores], threshold: float) -> list[Hit]:
        """The scores that reach the threshold. None is decided before the evidence passes."""

    @abstractmethod
    def best(self, subjects: dict[Hit, str], threshold: float, top: int) -> list[str]:
        """The subjects of these hits, best first."""
