"""The rules that keep a client from reading templates through a gallery's decisions.

With a low threshold, random probes that hit add up to a template. So no call sets a threshold that
strangers pass, and none weakens a gallery that holds templates. Only the database server's host
can do either. docs/operations.md states the rules.
"""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from veilmatch_core.errors import PermissionDenied
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.settings import RATES, SEARCH, Floors

Changes = Mapping[str, Any]  # The settings that were given, by name.

# A calibration is an estimate. Within this of chance it is taken, and chance is its floor.
_CALIBRATION_ERROR = 0.02


def _thresholds_in(changes: Changes) -> list[str]:
    return [name for name, rate in RATES.items() if changes.keys() & {name, rate, "calibration"}]


def strangers_passing(gallery: Gallery, changes: Changes) -> str | None:
    """Returns why strangers would pass a threshold that these changes set, or None."""
    floor = gallery.known_model_floor
    reasons = (_strangers_pass(gallery, name, floor) for name in _thresholds_in(changes))
    return next(filter(None, reasons), None)


def _strangers_pass(gallery: Gallery, name: str, model_floor: float) -> str | None:
    cosine, chance = getattr(gallery.settings, name), gallery.chance_cosine
    if cosine is None:
        # A calibrated search's threshold follows the gallery's size, so it is only held to a floor.
        if name == SEARCH:
            return None
        cosine = gallery.cosine(gallery.asked(name, 1)) + _CALIBRATION_ERROR
    elif cosine < model_floor:
        return f"strangers pass any {name} under {model_floor:g}, the floor of this face model"
    if cosine < chance:
        return f"over 1 in 1,000 random vectors pass any {name} under {chance:.4f}"
    return None


def weakenings(before: Gallery, after: Gallery, changes: Changes, templates: int) -> Iterator[str]:
    """Yields each way in which a change weakens a gallery that holds this many templates."""
    old, new = before.settings, after.settings
    if old.hide_scores and not new.hide_scores:
        yield "it shows scores to the authentication server"
    if old.max_failures and (
        not 0 < new.max_failures <= old.max_failures
        or new.retry_delay < old.retry_delay
        or new.lock_after > old.lock_after
    ):
        yield "it loosens an attempt limit"
    if new.calibration != old.calibration:
        yield "it replaces the calibration" if old.calibration else "it adds a calibration"
    elif after.searchable and not before.searchable:
        yield "it turns on search"
    else:
        for name in _thresholds_in(changes):
            if after.asked(name, templates) < before.stored_floor(name, templates):
                floor = before.floors[name]
                limit = f"{RATES[name]} {floor.rate:g}" if floor.cosine is None else floor.cosine
                yield f"it puts the {name} under its floor ({limit})"


def with_floors(gallery: Gallery, changes: Changes, *, anew: bool, by_host: bool) -> Gallery:
    """Returns a changed gallery with its floors, which `anew` moves to the changed thresholds."""
    floors = dict(gallery.floors)
    for name in _thresholds_in(changes):
        floor = gallery.settings.floor_under(name) if anew else floors[name]
        overridden = by_host and bool(_strangers_pass(gallery, name, gallery.model_floor))
        floors[name] = dataclasses.replace(floor, overridden=overridden)
    return dataclasses.replace(gallery, floors=floors)


def floors_at_enrolment(before: Gallery, after: Gallery, *, is_empty: bool) -> Floors:
    """Returns the floors of a gallery that is about to get templates, and perhaps a narrower pin.

    An empty gallery takes them from the settings that it shows, so none is left from earlier ones.
    In a filled one, a pin that names other weights does not lift the model's floor.
    """
    floors = dict(before.floors)
    for name, floor in before.floors.items():
        if is_empty:
            fresh = before.settings.floor_under(name)
            floors[name] = dataclasses.replace(fresh, overridden=floor.overridden)
        elif after.model_floor < before.model_floor and (name != SEARCH or before.searchable):
            floors[name] = dataclasses.replace(floor, cosine=before.lowest_cosine(name, 1))
    return floors


def refusal(reason: str, gallery: Gallery, changes: Changes) -> PermissionDenied:
    """Returns the error for a refused change, with the command by which the host can make it."""
    command = ["veilmatch", "gallery", "update", gallery.name, "--server", "DIR/dbserver"]
    for name, value in changes.items():
        option = name.replace("_", "-")
        if isinstance(value, bool):
            command.append(f"--{option}" if value else f"--no-{option}")
        else:
            command += [f"--{option}", "FILE" if name == "calibration" else str(value)]
    return PermissionDenied(
        f"{reason}. Whoever runs the database server can do it, on that host: {shlex.join(command)}"
    )
