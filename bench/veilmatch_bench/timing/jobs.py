"""Long work on a gallery of one size: its import, the calls that search it, and its upkeep.

Each size has a deployment of its own, since a backup or a rotation covers every gallery.
"""

from datetime import UTC, datetime
from functools import partial

from veilmatch import Client, Duplicates, Identification
from veilmatch.local import LocalDeployment, temporary_deployment
from veilmatch_bench.timing.clock import Trial
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.interfaces import exit_code
from veilmatch_bench.timing.results import Results
from veilmatch_bench.timing.stopwatch import Stopwatch

_TWIN = "twin"


def measure(results: Results, size: int) -> None:
    """Times the plan's first scheme at its first security level, with hidden scores."""
    plan = results.plan
    with (
        temporary_deployment(
            plan.security_levels[0], public_key_clients=plan.encryption == "public-key"
        ) as deployment,
        deployment.client(encryption=plan.encryption) as client,
    ):
        crowd = Crowd(deployment, client, plan.schemes[0], plan.dim)
        stopwatch = Stopwatch(results, deployment, crowd.gallery.scheme, size)
        crowd.gallery.identify(crowd.probes[0])  # The index is now built as the rows come in.
        stopwatch.once("import, with the first search", size, "template", _import(crowd, size))
        if "batches" in plan.parts:
            _batches(stopwatch, crowd, plan.probes)
        if "upkeep" in plan.parts:
            _upkeep(stopwatch, deployment, client, crowd)


def _import(crowd: Crowd, size: int) -> Trial[Identification]:
    """The search waits for the whole index, so that its building is timed too."""
    newcomers = crowd.newcomers(size)
    search, is_right = crowd.search(0)

    def import_and_search() -> Identification:
        crowd.gallery.enrol_many(*newcomers)
        return search()

    return import_and_search, lambda hits: is_right(hits) and crowd.gallery.info().templates == size


def _batches(stopwatch: Stopwatch, crowd: Crowd, probes: int) -> None:
    stopwatch.repeatedly("search", 1, "probe", crowd.search)
    stopwatch.repeatedly("identify_many", probes, "probe", crowd.batch_search(probes))
    stopwatch.repeatedly("unique enrolment", 1, "face", partial(crowd.enrolment, unique=True))
    stopwatch.once("duplicates of newcomers", probes + 1, "newcomer", _duplicates(crowd, probes))
    crowd.gallery.erase(_TWIN)


def _duplicates(crowd: Crowd, count: int) -> Trial[Duplicates]:
    """Enrols this many newcomers and a twin of the first, which is the one pair to be found."""
    since, (subjects, faces) = datetime.now(UTC), crowd.newcomers(count)
    crowd.gallery.enrol_many(subjects, faces)
    crowd.gallery.enrol(_TWIN, faces[0])
    pair = (str(subjects[0]), _TWIN)
    return partial(crowd.gallery.duplicates, since=since), lambda found: found == [pair]


def _upkeep(
    stopwatch: Stopwatch, deployment: LocalDeployment, client: Client, crowd: Crowd
) -> None:
    """A rotation, and a backup with its restore, count as right if a search afterwards is."""
    size, subjects = crowd.size, sorted(map(str, range(crowd.size)))
    backup = deployment.folder / "backup"
    search, is_right = crowd.search(0)

    def back_up(_: int) -> Trial[int]:
        backup.unlink(missing_ok=True)
        return partial(client.backup, backup), bool

    def is_restored(code: int) -> bool:
        deployment.start("dbserver")
        return code == 0 and is_right(search()) and crowd.gallery.subjects() == subjects

    listing = (crowd.gallery.subjects, lambda listed: listed == subjects)
    stopwatch.repeatedly("listing", size, "subject", listing)
    stopwatch.once(
        "key rotation", size, "template", (client.rotate_key, lambda _: is_right(search()))
    )
    stopwatch.repeatedly("backup", size, "template", back_up)
    deployment.stop("dbserver")
    restore = partial(exit_code, "restore", backup, deployment.folder / "dbserver", "--replace")
    stopwatch.once("veilmatch restore", size, "template", (restore, is_restored))
