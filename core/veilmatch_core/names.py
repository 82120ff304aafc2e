"""Ids of subjects, galleries and clients: any printable text, compared in one normal form."""

import numbers
import unicodedata

from veilmatch_core.errors import InvalidArgument

MAX_NAME_LENGTH = 256
MAX_TEMPLATES_PER_SUBJECT = 1000
_UNPRINTABLE = {"Cc", "Cs", "Zl", "Zp"}


def checked_name(name: object, what: str = "subject id") -> str:
    """Returns the name in Unicode NFC, so that `Zoë` is one id however it was typed.

    An integer stands for its decimal digits. Letter case and spaces are significant.
    """
    if isinstance(name, numbers.Integral) and not isinstance(name, bool):
        try:
            name = str(name)
        except ValueError:  # Python refuses to write thousands of digits.
            raise InvalidArgument(f"a {what} has at most {MAX_NAME_LENGTH} characters") from None
    if not isinstance(name, str):
        raise InvalidArgument(f"a {what} must be text or an integer, not {type(name).__name__}")
    text = unicodedata.normalize("NFC", str(name))
    if not text.strip():
        raise InvalidArgument(f"a {what} must not be empty")
    if len(text) > MAX_NAME_LENGTH:
        raise InvalidArgument(f"a {what} has at most {MAX_NAME_LENGTH} characters, not {len(text)}")
    if not text.isprintable() and any(unicodedata.category(c) in _UNPRINTABLE for c in text):
        raise InvalidArgument(f"the {what} {text!r} contains a control character")
    return text
