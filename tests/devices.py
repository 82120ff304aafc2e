"""An end user's device, which answers challenges, and a relay that may alter what it carries."""

import numpy as np

from veilmatch import Sealed, device
from veilmatch_core.calibration import Calibration, Tail
from veilmatch_core.templates import Standardisation, TemplateKind


def authority_of(client):
    return (client._connection.folder / "authserver-authority.pem").read_text()


def answer(gallery, action, subject, face, **options):
    """Asks for a challenge, and returns the answer of an honest device."""
    challenge, authority = gallery.challenge(action, subject), authority_of(gallery)
    return Sealed(device.seal(challenge, face, action=action, authority=authority, **options))


def edited(form, text, change):
    """Returns a challenge or an answer, after `change` has had its message."""
    message, _ = form.read(text)
    change(message)
    return form.write(message.SerializeToString())


def skewed_calibration(dim):
    """Its mean outweighs any face, so a template that is ranked without it matches nothing."""
    rng = np.random.default_rng(dim)
    standardisation = Standardisation(rng.uniform(-0.2, 0.2, dim), rng.uniform(0.02, 0.06, dim))
    tails = dict.fromkeys(TemplateKind, Tail((0.5, 1e-2, 1e-4), (0.0, 0.2, 0.4)))
    return Calibration(dim, None, standardisation, tails, 40)
