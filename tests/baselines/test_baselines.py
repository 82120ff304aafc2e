import numpy as np
import pytest

from veilmatch_bench.baselines import (
    Boddeti,
    Hers,
    PaperBfv,
    PaperCkks,
    PyfhelYardstick,
    Yardstick,
    pyfhel_installed,
)
from veilmatch_core.errors import InvalidArgument, LimitExceeded, MissingExtra, WrongDimension
from veilmatch_core.templates import TemplateKind, clear_templates

needs_pyfhel = pytest.mark.skipif(not pyfhel_installed(), reason="needs the pyfhel extra")
SYSTEMS = [
    (Yardstick, 128),
    (PaperCkks, 128),
    (PaperCkks, 256),
    (PaperBfv, 128),
    (PaperBfv, 256),
    (Boddeti, 128),
    (Hers, 128),
    pytest.param(PyfhelYardstick, 128, marks=needs_pyfhel),
]


def enrolled(kind, dim, rows, security=128):
    gallery = np.random.default_rng(dim).normal(size=(rows, dim))
    system = kind(dim, security)
    system.generate_keys()
    system.enrol(gallery)
    return system, gallery


def expected_scores(kind, gallery, probe):
    template = TemplateKind.INTEGER if kind is PaperBfv else TemplateKind.FLOAT
    cosines = clear_templates(template, gallery) @ clear_templates(template, probe)[0]
    if kind is Boddeti:
        return pytest.approx(cosines * 125**2, abs=0.03 * 125**2)
    if kind is Hers:
        return pytest.approx(cosines, abs=kind.tolerance)
    squared_norm = 5 * len(probe) if kind is PaperBfv else 1
    return pytest.approx(2 * squared_norm * (1 - cosines), abs=1e-4)


@pytest.mark.parametrize("dim", [100, 512, 2048])
@pytest.mark.parametrize(("kind", "security"), SYSTEMS)
def test_scores_agree_with_plain_arithmetic(kind, security, dim):
    system, gallery = enrolled(kind, dim, 2, security)
    for probe in (gallery[0], -gallery[1]):
        scores = system.compare(probe)
        assert scores == expected_scores(kind, gallery, probe)
        assert system.agrees(scores, probe)
        assert not system.agrees(scores[::-1], probe)


@pytest.mark.parametrize(("kind", "security"), SYSTEMS)
def test_matching_leaves_its_inputs_usable_and_sizes_are_whole(kind, security):
    system, gallery = enrolled(kind, 64, 2, security)
    encrypted = system.encrypt(gallery[1])
    for _ in range(2):
        assert system.agrees(system.match(encrypted), gallery[1])
    assert system.key_bytes() > (100_000 if kind is Hers else 1_000_000)
    assert system.template_bytes() > (1_900 if kind is Hers else 70_000)


def test_the_yardstick_has_its_known_size():
    system, _ = enrolled(Yardstick, 512, 1)
    assert system.template_bytes() == pytest.approx(331_000, rel=0.02)


def test_hers_searches_past_one_block():
    system, gallery = enrolled(Hers, 16, 2049)
    assert system.compare(gallery[-1]) == expected_scores(Hers, gallery, gallery[-1])


def test_what_a_baseline_cannot_do_is_refused():
    with pytest.raises(InvalidArgument, match="128 bits of security, not 256"):
        Yardstick(512, 256)
    with pytest.raises(LimitExceeded):
        Boddeti(2049)
    with pytest.raises(WrongDimension):
        Boddeti(512).enrol(np.arange(128))


@pytest.mark.skipif(pyfhel_installed(), reason="Pyfhel is installed")
def test_missing_pyfhel_names_its_extra():
    with pytest.raises(MissingExtra, match="pyfhel"):
        PyfhelYardstick().generate_keys()
