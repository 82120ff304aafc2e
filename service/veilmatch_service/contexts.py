"""What a sealed sample is bound to. The client and the database server each compute it from a call.

A seal opens only under the context that it was made for, so it serves no other key, gallery, kind
of call or subject. It binds the options too, except for `imported` and `include_erased`.
"""

from veilmatch_core.protocols import sealing
from veilmatch_proto.v1 import database_pb2 as pb

Request = pb.EnrolRequest | pb.VerifyRequest | pb.IdentifyRequest | pb.ImportRequest

SEARCHES_IN_A_CALL = 4


def searches_in(request: pb.IdentifyManyRequest) -> list[pb.IdentifyRequest]:
    """Returns the single searches that the request stands for. Each probe is sealed for its own."""
    return [
        pb.IdentifyRequest(gallery=request.gallery, probe=probe, top=request.top)
        for probe in request.probes
    ]


def _described(request: Request) -> tuple[pb.Sample, list[str]]:
    """Returns the request's sample, and the kind of call with all else that the request asks."""
    match request:
        case pb.EnrolRequest():
            call = ["enrol", request.subject, request.template_id]
            if request.HasField("unique"):
                call.append("unique" if request.unique else "allow_duplicates")
            return request.template, call + _set_among(request, "must_match", "replace")
        case pb.VerifyRequest():
            asked = ["verify", request.subject, str(int(request.conceal_unknown))]
            claims = [request.audience, request.nonce] if request.audience else []
            return request.probe, asked + claims
        case pb.IdentifyRequest():
            return request.probe, ["identify", str(request.top)]
        case pb.ImportRequest():
            call = ["import", *request.subjects, *request.template_ids]
            return request.templates, call + _set_among(request, "allow_duplicates")


def _set_among(request: Request, *options: str) -> list[str]:
    """Returns the names of those of the request's options that are true."""
    return [option for option in options if getattr(request, option)]


def sample_in(request: Request) -> pb.Sample:
    """Returns the part of the request that holds its probe or templates, for reading or filling."""
    return _described(request)[0]


def context_of(request: Request, gallery_id: int) -> bytes:
    """Returns a hash of the key, the gallery, the model and the call that the sample is for."""
    sample, call = _described(request)
    fields = [sample.key_id, str(gallery_id), sample.model, *call]
    return sealing.digest("context", *(text.encode() for text in fields))
