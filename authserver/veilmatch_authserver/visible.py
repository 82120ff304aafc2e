"""Decisions on scores that this server can read. Only their order leaves the process."""

import numpy as np

from veilmatch_authserver.admission import scheme_of
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_authserver.phases import decrypt
from veilmatch_core.errors import ProtocolError
from veilmatch_proto.v1 import authentication_pb2 as pb

_NOISE = 2e-4  # Beyond the blur: admission's tolerance for two norms, and rounding.


def rank(keys: KeyStore, request: pb.VisibleScores) -> pb.Ranking:
    if not request.scores:
        raise ProtocolError("there are no scores to rank")
    scheme = scheme_of(keys, request.scheme, request.scores[0].key_id)
    scores = scheme.similarities(np.concatenate([decrypt(keys, part) for part in request.scores]))
    if np.abs(scores).max(initial=0) > 1 + scheme.blur + _NOISE:
        raise ProtocolError("a score is out of range: an imported template is malformed")
    hits = np.flatnonzero(scores >= scheme.cut(request.threshold))
    return pb.Ranking(hits=hits[np.argsort(-scores[hits], kind="stable")].tolist())
