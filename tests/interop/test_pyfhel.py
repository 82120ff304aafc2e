import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from interop.alone import ALONE
from support import again, new_gallery, people, running_deployment, veilmatch

pytestmark = pytest.mark.skipif(not find_spec("Pyfhel"), reason="needs the pyfhel extra")

EXAMPLE = Path(__file__).parents[2] / "examples/pyfhel_probe.py"


@pytest.mark.parametrize("security", [128, 256])
def test_pyfhel_encrypts_a_probe_that_the_service_accepts(security, tmp_path):
    [ada], key, door = people(1), tmp_path / "public.key", tmp_path / "door"
    with (
        running_deployment(security, public_key_clients=True) as deployment,
        deployment.client() as client,
    ):
        gallery = new_gallery(client, threshold=0.4)
        gallery.enrol("ada", ada)
        client.add_client("door", door, [("verify", gallery.name)])
        key_id = veilmatch("keys", "public", key, config=deployment.admin).stdout.strip()

        def verify(cosine, code):
            np.save(probe := tmp_path / "probe.npy", again(ada, cosine))
            arguments = [EXAMPLE, door, key, key_id, gallery.name, "ada", probe]
            done = subprocess.run(
                [sys.executable, "-c", ALONE, *arguments], capture_output=True, text=True
            )
            assert done.returncode == code, done.stderr
            return done.stdout + done.stderr

        assert verify(0.402, code=0) == "match\n"
        assert verify(0.398, code=1) == "no match\n"
        client.rotate_key()
        assert "fetch the public key again" in verify(0.9, code=2)
