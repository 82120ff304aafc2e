"""Comparison under encryption: from a probe and pages to concealed scores, and on to decisions."""
