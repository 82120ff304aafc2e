"""Seeded projection vectors for admission.

Fresh vectors refuse an honest ciphertext once in three million, and the tests send over a thousand.
With seeded vectors and a seeded face, the same check has the same outcome in every run.
"""

from types import SimpleNamespace

import numpy as np

from veilmatch_core import randomness


def seeded_projections(seeds):
    """Returns a stand-in for the `randomness` of `admission`, which takes a seed for each draw."""

    def binomial(bound, *shape):
        heads = np.random.default_rng(next(seeds)).binomial(2 * bound, 0.5, shape)
        return (heads - bound).astype(np.int8)

    return SimpleNamespace(**vars(randomness) | {"binomial": binomial})
