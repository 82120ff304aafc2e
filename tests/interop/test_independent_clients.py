"""docs/wire-format.md is enough to write a client, sealed or under the public key."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import sealed_client
from interop.alone import ALONE
from interop.public_key_client import PublicKeyClient, Ring, table
from support import SCHEMES, again, new_gallery, people, running_deployment
from veilmatch_bench.accuracy import calibrate
from veilmatch_core import errors
from veilmatch_core.templates import TemplateKind, clear_templates, similarity_at_cosine
from veilmatch_service.statuses import code_for

KINDS = dict(zip(SCHEMES, TemplateKind, strict=True))


@pytest.fixture(scope="module", params=[128, 256])
def site(request):
    with running_deployment(request.param, public_key_clients=True) as deployment:
        yield deployment


@pytest.fixture(params=[sealed_client.Client, PublicKeyClient], ids=["sealed", "public-key"])
def parties(site, request):
    page = request.param(site.admin)
    with site.client() as sdk, page.channel:
        yield sdk, page


@pytest.mark.parametrize(
    ("scheme", "dim"),
    [("ckks", 512), ("ntru", 512), ("ntru", 130), *(("bfv", dim) for dim in (101, 192, 512, 1024))],
)
def test_the_service_accepts_it_and_decides_as_in_the_clear(site, parties, scheme, dim):
    sdk, page = parties
    gallery, kind = (
        new_gallery(sdk, scheme, dim, threshold=0.7, identify_threshold=0.6),
        KINDS[scheme],
    )
    ring = Ring(gallery.info().security)
    lanes = 8 if scheme == "ntru" else ring.n // ring.width(dim)
    ada, *others = people(1 + 2 * lanes, dim)
    page.enrol(gallery.name, "ada", ada)
    subjects, importer = [f"row {i}" for i in range(2 * lanes)], sealed_client.Client(site.admin)
    with importer.channel:
        assert importer.import_pages(gallery.name, subjects, others) == 2 * lanes

    assert gallery.verify("ada", again(ada, 0.95))
    assert page.identify(gallery.name, again(others[-1], 0.95)) == subjects[-1:]
    probes = [again(ada, cosine) for cosine in np.arange(0.5, 0.9, 0.004)]
    margins = clear_templates(kind, probes) @ clear_templates(kind, ada)[0]
    margins -= similarity_at_cosine(kind, 0.7)
    for side in (1, -1):
        nearest = np.where(side * margins > 1e-3, side * margins, 2).argmin()
        assert page.verify(gallery.name, "ada", probes[nearest]) == (side > 0)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_ranks_as_a_calibrated_gallery_does(parties, scheme):
    sdk, page = parties
    faces = people(40, 64) * np.geomspace(0.1, 10, 64) + 5 * np.cos(np.arange(64))
    calibration = calibrate(faces, range(40)).calibration
    gallery = new_gallery(sdk, scheme, 64, calibration=calibration, threshold=0.998)
    gallery.enrol("ada", faces[0])
    assert page.verify(gallery.name, "ada", faces[0])


def test_it_follows_a_rotation(parties):
    sdk, page = parties
    gallery, [ada] = new_gallery(sdk), people(1)
    page.enrol(gallery.name, "ada", ada)
    rotation = sdk.rotate_key()
    assert page.key.key_id == rotation.old_key_id
    assert page.verify(gallery.name, "ada", again(ada))
    assert page.key.key_id == rotation.new_key_id


def test_the_example_runs_with_nothing_of_veilmatch_but_the_stubs(site, tmp_path):
    [ada], door, probe = people(1), tmp_path / "door", tmp_path / "probe.json"
    with site.client() as client:
        gallery = new_gallery(client, threshold=0.4)
        gallery.enrol("ada", ada)
        client.add_client("door", door, [("verify", gallery.name)])
    for face, code in ((again(ada, 0.402), 0), (again(ada, 0.398), 1), (ada[:100], 2)):
        probe.write_text(json.dumps(face.tolist()))
        command = [
            sys.executable,
            "-c",
            ALONE,
            sealed_client.__file__,
            door,
            gallery.name,
            "ada",
            probe,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (code, ["match\n", "no match\n", ""][code]), (
            done.stderr
        )


def test_the_table_of_errors_is_the_products():
    rows = table("| Status |")
    assert len(rows) > 10
    for status, names, _ in rows:
        for name in re.findall(r"\w+", names):
            assert f"`{code_for(getattr(errors, name)()).name}`" == status
