"""Arithmetic in Z_q[X] / (X^N + 1), on Numba kernels. Only the servers import this package.

A polynomial is a float64 array (2 primes, N) of exact integers, not fully reduced, and a
ciphertext is two of them. Both are in NTT form unless a name says `coefficients` or `words`.
A *mixed* ciphertext has c0 as coefficients and c1 in NTT form. A *narrow* one has one prime.
"""

from veilmatch_core.ring.evaluator import Evaluator
from veilmatch_core.ring.polynomials import Ring, Tiled, ring_for, shifted

__all__ = ["Evaluator", "Ring", "Tiled", "ring_for", "shifted"]
