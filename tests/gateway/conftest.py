import os
import secrets
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from veilmatch.gateway.tokens import Tokens
from veilmatch_bench.timing.gateway import running_gateway


@pytest.fixture(scope="session")
def gateway(deployment):
    """With the test models if they are there, and a hook that admits all unless told otherwise."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "HF_HUB_OFFLINE": "1"}
    options = [
        "--liveness",
        "scripted_hook:check",
        "--liveness-timeout",
        "2",
        "--name",
        "Door.test",
    ]
    if faces := os.environ.get("VEILMATCH_FACES"):
        models = Path(faces, "models")
        options += ["--recogniser", models / "edgeface_xs.onnx"]
        options += ["--detector", models / "face_detection_yunet_2023mar_int8bq.onnx"]
    with running_gateway(deployment.admin, *options, env=environment) as running:
        yield running


@pytest.fixture(scope="session")
def new_token(gateway):
    return lambda *roles, **terms: Tokens(gateway.state).add(secrets.token_hex(4), roles, **terms)


@pytest.fixture(scope="session")
def holder(gateway):
    """Makes an HTTP client that sends this token."""
    with ExitStack() as stack:
        yield lambda token: stack.enter_context(
            httpx.Client(
                base_url=f"{gateway.url}/v1",
                headers={"Authorization": f"Bearer {token}"},
                timeout=60,
                trust_env=False,
                verify=False,  # Plain HTTP needs no trust store, which is slow to load.
            )
        )


@pytest.fixture(scope="session")
def http(gateway, holder):
    return holder(gateway.token)
