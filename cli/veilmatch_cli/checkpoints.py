"""The file in which `dedupe --resume` keeps its progress: a heading, then a line for each step."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from veilmatch import Duplicates, DuplicatesStep, Gallery, duplicates
from veilmatch.bulk import Progress
from veilmatch_core.errors import InvalidFile


def finish_run(
    path: Path, gallery: Gallery, since: datetime | None, progress: Progress
) -> Duplicates:
    """Takes and records the steps that the file lacks, and returns the pairs of all steps."""

    def recorded_step(since: datetime | None, cursor: str | None) -> DuplicatesStep:
        step = gallery.duplicates_step(since=since, cursor=cursor)
        with path.open("a", encoding="ascii", newline="") as file:
            file.write("\n" + json.dumps({"cursor": step.cursor, "pairs": step.pairs}))
        return step

    earlier = _earlier_steps(path, gallery, since)
    since, cursor = (None, earlier[-1]["cursor"]) if earlier else (since, None)
    found = duplicates.run(recorded_step, since, cursor, progress)
    pairs = [(first, second) for step in earlier for first, second in step["pairs"]]
    return Duplicates([*pairs, *found], found.cursor)


def _earlier_steps(path: Path, gallery: Gallery, since: datetime | None) -> list[dict[str, Any]]:
    """Returns the steps in the file, which it starts if it is new, but none that was cut short."""
    run = {"gallery": gallery.name, "since": since and since.isoformat()}
    heading = json.dumps({"veilmatch dedupe": 1, **run}).encode()
    path.touch(0o600)
    first, *lines = path.read_bytes().split(b"\n")
    if not (first or lines):
        path.write_bytes(heading)
    elif first != heading:
        raise InvalidFile(
            f"{path} is not the progress of a run with this gallery and this --since; "
            "give those of that run, or name a new file"
        )
    steps = []
    for line in lines:
        with suppress(ValueError):
            steps.append(json.loads(line))
    return steps
