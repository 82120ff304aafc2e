"""For each scheme and security level: keys, encryption, verification and enrolment."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from veilmatch import Identification, Verification
from veilmatch.encryption import Encryption, PublicKeyEncryption, Sealing
from veilmatch.local import LocalDeployment
from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_bench.timing.clock import Trial, timed
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.plan import Plan
from veilmatch_bench.timing.results import Breakdown, Measurement, Results, Size
from veilmatch_core.parameters import parameters_for
from veilmatch_core.schemes import Scheme, scheme_for
from veilmatch_core.sealing_keys import SealingKey
from veilmatch_proto.v1 import database_pb2 as pb

Answer = TypeVar("Answer", Verification, Identification)


def both_ways(
    plan: Plan,
    work: str,
    crowd: Crowd,
    trial: Callable[[int], Trial[Answer]],
) -> Iterator[Measurement]:
    """Times the work with scores hidden and then visible, and leaves them hidden again."""
    for scores in ("hidden", "visible"):
        info = crowd.set_scores(scores)
        timing, answers = timed(plan, trial, warm_ups=1 if work == "search" else 4)
        breakdown = Breakdown.of([answer.trace for answer in answers])
        templates = crowd.size if work == "search" else 1
        yield Measurement(
            work, info.scheme, info.security, timing, scores, templates, breakdown, plan.encryption
        )
    crowd.set_scores("hidden")


def enrolment(plan: Plan, crowd: Crowd, security: int) -> Measurement:
    size = crowd.size
    timing, answers = timed(plan, crowd.enrolment)
    breakdown = Breakdown.of([answer.trace for answer in answers])
    return Measurement(
        "enrolment", crowd.gallery.scheme, security, timing, None, size, breakdown, plan.encryption
    )


def _all_keys(security: int) -> tuple[SecretKey, int]:
    key = SecretKey.generate(parameters_for(security))
    evaluation = key.ring.evaluation_keys
    return (
        key,
        key.insecure_to_message().ByteSize()
        + evaluation.galois.nbytes
        + evaluation.relinearisation.nbytes,
    )


def measure(results: Results, deployment: LocalDeployment, security: int) -> None:
    """One set of keys serves all three schemes, and both encryptions."""
    short = dataclasses.replace(results.plan, runs=5)
    generation, [(key, key_bytes), *_] = timed(
        short, lambda _: (partial(_all_keys, security), bool), 0
    )
    for way, name in itertools.product(results.plan.encryptions, results.plan.schemes):
        plan = dataclasses.replace(results.plan, encryptions=(way,))
        scheme = scheme_for(name, key.parameters, plan.dim)
        trial = partial(_encryption, scheme, _encryption_under(key, plan), np.random.default_rng())
        encryption, [sample, *_] = timed(plan, trial)
        stored_bytes = scheme.page_bytes // scheme.lanes
        results.sizes.append(Size(name, security, key_bytes, stored_bytes, sample.ByteSize(), way))
        with deployment.client(encryption=way) as client:
            crowd = Crowd(deployment, client, name, plan.dim)
            crowd.gallery.enrol_many(*crowd.newcomers(16))
            results.measurements += [
                Measurement("key generation", name, security, generation, encryption=way),
                Measurement("encryption", name, security, encryption, encryption=way),
                *both_ways(plan, "verification", crowd, crowd.verification),
                enrolment(plan, crowd, security),
            ]
            client.delete_gallery(crowd.gallery.name)


def _encryption_under(key: SecretKey, plan: Plan) -> Encryption:
    """Returns the plan's way for a client to protect its templates under this key."""
    if plan.encryption == "public-key":
        return PublicKeyEncryption(key.public)
    return Sealing(SealingKey(key.id, key.parameters, key.sealing.public_key, 0, 0))


def _encryption(
    scheme: Scheme, way: Encryption, random: np.random.Generator, _: int
) -> Trial[pb.Sample]:
    """Returns the client's work from an embedding to the sample that it sends."""
    embedding = random.standard_normal((1, scheme.dim))

    def encrypt() -> pb.Sample:
        way.fill(request := pb.VerifyRequest(), scheme, scheme.templates(embedding))
        return request.probe

    def is_whole(sample: pb.Sample) -> bool:
        padded_bytes = scheme.planes * scheme.dim * scheme.padded_type.itemsize
        sizes = (len(sample.sealed.padded), len(sample.ciphertext))
        return sizes in ((padded_bytes, 0), (0, scheme.ciphertext_bytes))

    return encrypt, is_whole
