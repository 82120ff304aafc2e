"""Made-up embeddings: each person is a point, and each photo of them is near it."""

import numpy as np


def people(subjects, photos, dim=64, noise=0.9, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(subjects), photos)
    centres = rng.normal(size=(subjects, dim)) + offset * np.cos(np.arange(dim))
    return centres[labels] + noise * rng.normal(size=(len(labels), dim)), labels


def pair_scores(templates, labels):
    """Mated and non-mated scores, the plain way."""
    rows, columns = np.triu_indices(len(labels), 1)
    scores, mated = (templates @ templates.T)[rows, columns], labels[rows] == labels[columns]
    return scores[mated], scores[~mated]
