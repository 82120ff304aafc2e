"""The mathematics that all parties share: rings, schemes, templates and wire checks. No I/O."""
