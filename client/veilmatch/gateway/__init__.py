"""A client that speaks HTTP: REST and one page, in front of the SDK.

Serving needs the `gateway` extra. Tokens and the liveness hook's types do not.
"""

from veilmatch.gateway.liveness import Attempt

__all__ = ["Attempt"]
