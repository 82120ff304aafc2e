"""The packed JavaScript package, in a fresh project, answers the challenges of real servers."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from devices import authority_of, skewed_calibration
from javascript import TOOLS, needs_node, new_project, run
from support import SCHEMES, again, new_gallery, people
from veilmatch import Sealed, WrongModel, testing

ADA, STRANGER = people(2)

pytestmark = needs_node


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = new_project(tmp_path_factory)
    shutil.copy(Path(__file__).with_name("answer_challenges.mjs"), project)
    return project


@pytest.fixture(scope="module", params=[128, 256])
def admin(request, client):
    if request.param == 128:
        yield client
    else:
        with testing.deployment(security=256) as stronger:
            yield stronger


def job(gallery, action, subject, face, /, **options):
    return {
        "challenge": gallery.challenge(action, subject),
        "embedding": face.tolist(),
        "options": {"action": action, "authority": authority_of(gallery)} | options,
    }


def node_answers(project, *jobs):
    return json.loads(run(project, "node", "answer_challenges.mjs", input=json.dumps(jobs)))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_node_enrols_verifies_and_searches(project, admin, scheme):
    gallery = new_gallery(admin, scheme, model="ours")
    enrolment, own, foreign, search, mislabelled = map(
        Sealed,
        node_answers(
            project,
            job(gallery, "enrol", "Zoë", ADA, model="ours", subject="Zoe\u0308"),
            job(gallery, "verify", "Zoë", again(ADA), gallery=gallery.name),
            job(gallery, "verify", "Zoë", STRANGER),
            job(gallery, "identify", None, again(ADA)),
            job(gallery, "verify", "Zoë", ADA, model="another"),
        ),
    )
    gallery.enrol("Zoë", enrolment, unique=True)
    assert gallery.verify("Zoë", own) and gallery.verify("Zoë", again(ADA))
    assert not gallery.verify("Zoë", foreign)
    assert gallery.identify(search) == ["Zoë"]
    with pytest.raises(WrongModel):
        gallery.verify("Zoë", mislabelled)


@pytest.mark.parametrize(("scheme", "dim"), [("ckks", 2048), ("bfv", 1023), ("ntru", 130)])
def test_node_makes_the_template_that_python_does_in_a_calibrated_gallery(
    project, admin, scheme, dim
):
    [face] = people(1, dim)
    gallery = new_gallery(admin, scheme, dim, calibration=skewed_calibration(dim), threshold=0.999)
    gallery.enrol("ada", face)
    [text] = node_answers(project, job(gallery, "verify", "ada", face))
    assert gallery.verify("ada", Sealed(text))


def test_the_types_check_in_an_application(project):
    (project / "typed.ts").write_text(
        'import { seal } from "veilmatch";\n'
        'export const text: string = await seal("", [1], { action: "verify", authority: "" });\n'
        "// @ts-expect-error\n"
        'await seal("", [1], { action: "erase", authority: "" });\n'
    )
    run(project, TOOLS / "tsc", "--noEmit", "--strict", "--module", "nodenext", "typed.ts")


def test_vite_bundles_it_under_50_kb_and_a_browser_signs_in(project, client):
    script = 'import { seal } from "veilmatch"; window.seal = seal;'
    (project / "index.html").write_text(f'<script type="module">{script}</script>')
    run(project, TOOLS / "vite", "build")
    [bundle] = (project / "dist/assets").iterdir()  # So nothing of ONNX Runtime is there.
    assert len(gzip.compress(bundle.read_bytes())) < 50_000

    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to run the bundle")
    gallery = new_gallery(client)
    gallery.enrol("ada", ADA)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.route("**/*", lambda route: route.fulfill(path=project / "dist/index.html"))
        page.route("**/*.js", lambda route: route.fulfill(path=bundle))
        page.goto("https://application.test/")
        sealing = "job => seal(job.challenge, job.embedding, job.options)"
        text = page.evaluate(sealing, job(gallery, "verify", "ada", again(ADA)))
    assert gallery.verify("ada", Sealed(text))
