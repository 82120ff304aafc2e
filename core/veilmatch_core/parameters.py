"""The two rings, one for each security level. Nothing else can be asked for."""

from dataclasses import dataclass

from veilmatch_core.errors import InvalidArgument

ERROR_BOUND = 21  # SEAL's error distribution: centred binomial, with deviation 3.24.
SLOT_MODULUS = 65537  # Of the hidden comparison: 1 modulo 2N in both rings, so it has slots.


@dataclass(frozen=True)
class Parameters:
    """Polynomials modulo X^degree + 1, with coefficients modulo the product of two primes."""

    security: int
    degree: int
    primes: tuple[int, int]
    special_prime: int  # Keys also live modulo this one, which key switching divides out.
    plain_modulus: int  # BFV's t.

    @property
    def modulus(self) -> int:
        return self.primes[0] * self.primes[1]

    @property
    def key_primes(self) -> tuple[int, int, int]:
        return (*self.primes, self.special_prime)

    @property
    def galois_elements(self) -> tuple[int, ...]:
        """The automorphisms X -> X^g that have a key: 3, 9, 17, ..., N + 1, and the reversal."""
        merges = (2**k + 1 for k in range(3, self.degree.bit_length()))
        return (3, *merges, 2 * self.degree - 1)


_LEVELS = {
    128: Parameters(128, 4096, (4294729729, 4294828033), 137438822401, 65537),
    256: Parameters(256, 8192, (4293918721, 4294475777), 137438822401, 32771),
}


def parameters_for(security: int) -> Parameters:
    if security not in _LEVELS:
        raise InvalidArgument(f"the security level is 128 or 256, not {security}")
    return _LEVELS[security]
