"""What the servers' kernels need of the processor."""

import platform
from functools import cache


@cache
def warnings() -> tuple[str, ...]:
    """Returns a warning if the kernels are compiled for an x86 processor that lacks FMA."""
    from veilmatch_core.ring.simd import FEATURES  # Only a server has Numba.

    if platform.machine() != "x86_64" or {"+fma", "+fma4"} & FEATURES:
        return ()
    return (
        "the server's processor has no FMA instructions, so matching is right but can be "
        "hundreds of times slower. In a virtual machine, choose the processor type `host` or "
        "x86-64-v3",
    )
