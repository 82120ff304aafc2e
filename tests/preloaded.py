"""What the process that `forks` copies has imported. None of it starts a thread or draws a key."""

import gc
import importlib
import itertools
import os

from projections import seeded_projections
from veilmatch_cli.main import main
from veilmatch_core.protocols import admission

__all__ = ["main"]
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # As `main` does before it imports gRPC.

for _module in (
    "pytest",  # A child of `multiprocessing` imports its parent's main script.
    "forks",
    "rich.progress",
    "rich.table",
    "sqlalchemy.dialects.sqlite",
    "veilmatch.files",
    "veilmatch.gateway.server",
    "veilmatch.local",
    "veilmatch_authserver.folder",
    "veilmatch_authserver.server",
    "veilmatch_authserver.service",
    "veilmatch_bench.accuracy",
    "veilmatch_dbserver.assembly",
    "veilmatch_dbserver.restore",
    "veilmatch_dbserver.server",
):
    importlib.import_module(_module)

# Calls reach a shared server in any order, so only one seed for all makes each outcome certain.
admission.randomness = seeded_projections(itertools.repeat(0))
gc.freeze()
