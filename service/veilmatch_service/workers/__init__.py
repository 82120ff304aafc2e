"""A server of several processes: a main one, and workers that share its address.

`supervisor` is the main process, `worker` is each of the others, and `relay` carries the calls that
only the main process can answer. What they share in memory is in `veilmatch_service.shared`.
"""
