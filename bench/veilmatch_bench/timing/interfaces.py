"""One verification through each interface that users call: SDK, signed, HTTP and command line."""

import dataclasses
import importlib.util
import subprocess
from functools import partial

import jwt
import numpy as np

from veilmatch import Verification
from veilmatch.local import COMMAND, LocalDeployment
from veilmatch_bench.timing.clock import Timing, Trial, checked, timed
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.results import Figure, Measurement, Results

_AUDIENCE = "bench"


def exit_code(*arguments: object) -> int:
    """Runs `veilmatch` as a new process."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True).returncode


def _signed_match(crowd: Crowd, keys: jwt.PyJWKSet, run: int) -> Trial[Verification]:
    """Takes only the even runs, since a stranger gets no token."""
    subject, probe, match = crowd.claim(2 * run)

    def is_right(answer: Verification) -> bool:
        if answer.token is None:
            return not match
        key = keys[jwt.get_unverified_header(answer.token)["kid"]]
        return match and jwt.decode(answer.token, key, audience=_AUDIENCE)["sub"] == subject

    return partial(crowd.gallery.verify, subject, probe, audience=_AUDIENCE), is_right


def measure(results: Results, deployment: LocalDeployment, crowd: Crowd) -> None:
    info, few = crowd.gallery.update(hide_scores=True), dataclasses.replace(results.plan, runs=5)

    with deployment.client() as client:
        keys = jwt.PyJWKSet.from_dict(client.jwks())

    def record(interface: str, timing: Timing) -> None:
        results.measurements.append(
            Measurement(
                interface, info.scheme, info.security, timing, "hidden", encryption="sealed"
            )
        )

    def command(run: int) -> Trial[int]:
        subject, probe, match = crowd.claim(run)
        np.save(path := deployment.folder / "probe.npy", probe)
        arguments = ("verify", info.name, subject, path, "--config", deployment.admin)
        return partial(exit_code, *arguments), lambda code: code == (0 if match else 1)

    record("signed match", timed(results.plan, partial(_signed_match, crowd, keys))[0])
    record("veilmatch verify", timed(few, command, 1)[0])
    record(
        "veilmatch --help",
        timed(few, lambda _: (partial(exit_code, "--help"), lambda code: not code), 0)[0],
    )
    if importlib.util.find_spec("fastapi") is None:
        return
    from veilmatch_bench.timing.gateway import http_verifier, running_gateway

    with (
        deployment.client() as client,
        running_gateway(deployment.admin) as gateway,
        http_verifier(gateway, info.name) as by_http,
    ):
        gallery = client.gallery(info.name)  # It seals, as the gateway does, whatever the plan.
        ways = (
            lambda subject, probe: gallery.verify(subject, probe).match,
            lambda subject, probe: by_http(subject, embedding=probe.tolist()),
        )
        pairs = [
            [checked(crowd.verification_by(verify, run))[0] for verify in ways]
            for run in range(4 + 2 * results.plan.runs)
        ]
    sdk, http = map(Timing.of, zip(*pairs[4:], strict=True))
    record("SDK", sdk)
    record("HTTP gateway", http)
    results.figures.append(Figure("The gateway adds", http.median_ms - sdk.median_ms, "ms"))
