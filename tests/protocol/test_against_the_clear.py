"""One suite over scheme, encryption, hiding and security level, through three real processes."""

import numpy as np
import pytest

from support import SCHEMES, again, new_gallery, on_host, people, running_deployment
from veilmatch_core.schemes import SCHEMES as BY_NAME
from veilmatch_core.templates import clear_templates, similarity_at_cosine

SINGLY = 8


@pytest.fixture(scope="module")
def deployment_256():
    with running_deployment(256, public_key_clients=True) as running:
        yield running


@pytest.fixture(scope="module", params=[128, 256])
def security(request):
    return request.param


@pytest.fixture(scope="module")
def site(request, security):
    return request.getfixturevalue("deployment" if security == 128 else "deployment_256")


@pytest.fixture(scope="module")
def admin(site, security):
    with site.client() as client:
        assert client.status().security == security
        yield client


@pytest.fixture(scope="module")
def clients(site, admin):
    with site.client(encryption="public-key") as client:
        yield {"sealed": admin, "public-key": client}


@pytest.fixture(scope="module", params=["synthetic", "lfw_edgeface", "lfw_facenet"])
def data(request):
    """Embeddings in which neighbouring rows are often of one person, and a lax cosine threshold."""
    if request.param == "synthetic":
        rng, centres = np.random.default_rng(0), np.repeat(people(60), 20, axis=0)
        return np.array([again(c, rng.uniform(0.3, 0.8), i) for i, c in enumerate(centres)]), 0.25
    with np.load(request.getfixturevalue("faces") / f"{request.param}.npz") as file:
        return file["embeddings"][:2400], 0.2 if "edge" in request.param else 0.45


@pytest.fixture(scope="module", params=SCHEMES)
def enrolled(request, admin, clients, data):
    """The first subjects share a page, and are enrolled each way in turn. The rest is imported."""
    scheme, (embeddings, cosine) = request.param, data
    embeddings = embeddings[: 150 if scheme == "ntru" else None]
    gallery = new_gallery(admin, scheme, threshold=cosine, identify_threshold=cosine)
    ways = [client.gallery(gallery.name) for client in clients.values()]
    for subject in range(SINGLY):
        ways[subject % 2].enrol(subject, embeddings[subject])
    gallery.enrol_many(range(SINGLY, len(embeddings)), embeddings[SINGLY:])
    kind = BY_NAME[scheme].kind
    yield gallery, embeddings, clear_templates(kind, embeddings), similarity_at_cosine(kind, cosine)
    admin.delete_gallery(gallery.name)


# Both ways share all code behind the door, so one of them is enough for visible scores.
@pytest.mark.parametrize(
    ("encryption", "scores"),
    [("sealed", "hidden"), ("public-key", "hidden"), ("sealed", "visible")],
)
def test_decisions_and_order_are_the_clear_ones(site, clients, enrolled, encryption, scores):
    gallery, embeddings, templates, threshold = enrolled
    on_host(site, gallery, hide_scores=scores == "hidden")
    gallery = clients[encryption].gallery(gallery.name)
    tolerance, clear = 1e-3 if gallery.scheme == "ckks" else 0, templates @ templates.T

    closest = np.argpartition(np.abs(clear - threshold).ravel(), 4)[:4]
    just_outside = np.argpartition(np.abs(np.abs(clear - threshold) - 1.2e-3).ravel(), 8)[:8]
    pairs = [0, 1, len(clear), len(clear) + 1, *closest, *just_outside]
    for subject, probe in zip(*np.divmod(pairs, len(clear)), strict=True):
        margin = clear[subject, probe] - threshold
        assert (
            gallery.verify(subject, embeddings[probe]).match == (margin >= 0)
            or abs(margin) < tolerance
        )

    for probe in just_outside[:3] % len(clear):
        found = list(map(int, gallery.identify(embeddings[probe], top=1000)))
        wrong = set(found) ^ set(np.flatnonzero(clear[probe] >= threshold))
        assert all(abs(clear[probe, subject] - threshold) < tolerance for subject in wrong)
        assert np.diff(clear[probe, found]).max(initial=0) < tolerance + 1e-9
        assert len(found) == len(set(found))
