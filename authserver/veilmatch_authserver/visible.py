"""Decisions on scores that this server can read. Only their order leaves the process."""

from collections.abc import Iterator

import numpy as np

from veilmatch_authserver.admission import scheme_of
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_authserver.phases import decrypt
from veilmatch_core.errors import ProtocolError
from veilmatch_proto.v1 import authentication_pb2 as pb

_NOISE = 2e-4  # Beyond the blur: admission's tolerance for two norms, and rounding.


def rank(
    keys: KeyStore, first: pb.VisibleScores, requests: Iterator[pb.DecideRequest]
) -> pb.Ranking:
    scheme = scheme_of(keys, first.scheme, first.scores[0].key_id)
    cut, start, hits, hit_scores = scheme.cut(first.threshold), 0, [], []
    for part in _all_scores(first, requests):
        scores = scheme.similarities(decrypt(keys, part))
        if np.abs(scores).max(initial=0) > 1 + scheme.blur + _NOISE:
            raise ProtocolError("a score is out of range: an imported template is malformed")
        hits.append(start + (passed := np.flatnonzero(scores >= cut)))
        hit_scores.append(scores[passed])
        start += len(scores)
    order = np.argsort(-np.concatenate(hit_scores), kind="stable")
    return pb.Ranking(hits=np.concatenate(hits)[order].tolist())


def _all_scores(
    message: pb.VisibleScores, requests: Iterator[pb.DecideRequest]
) -> Iterator[pb.Concealed]:
    yield from message.scores
    while message.more:
        message = next(requests, pb.DecideRequest()).visible
        if not message.scores:
            raise ProtocolError("the scores broke off")
        yield from message.scores
