"""Identification: which subjects does the probe match, best first?"""

from collections.abc import Sequence

from veilmatch_core.errors import InvalidArgument
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.storage import pages, templates

MAX_TOP = 1000


def identify(
    backend: Backend, gallery: Gallery, key_ids: Sequence[str], ciphertext: bytes, top: int
) -> list[str]:
    """The probe is under the first of the keys. With damaged pages, finding nobody is an error."""
    if not 1 <= top <= MAX_TOP:
        raise InvalidArgument(f"top is 1 to {MAX_TOP:,}, not {top}")
    gallery.search_threshold(0)  # A gallery that has none is refused before any work.
    matcher, decider, database = (
        backend.matcher(gallery),
        backend.decider(gallery),
        backend.store.database,
    )
    probe = matcher.load(key_ids[0], ciphertext)
    evidence = matcher.evidence(probe)
    scores, damaged = matcher.search(probe, gallery.id, key_ids, not gallery.settings.hide_scores)
    threshold = gallery.search_threshold(sum(map(len, scores)))
    if not scores:
        backend.authservers.ask(lambda stub: stub.Admit, evidence)
    hits = decider.hits(evidence, scores, threshold) if scores else []
    with database.reading() as connection:
        tenants = templates.at_places(connection, gallery.id, [hit.place for hit in hits])
    # A template may have been erased since the scan, and its lane given to somebody else.
    subjects = {
        hit: tenant[1]
        for hit in hits
        if (tenant := tenants.get(hit.place)) and tenant[0] <= hit.scores.revision
    }
    if damaged:
        with database.writing() as connection:
            pages.mark_damaged(connection, gallery.id, damaged)
        if not subjects:
            raise pages.damage(gallery.name, damaged)
    return decider.best(subjects, threshold, top)
