"""What the process that `forks` copies has imported. None of it starts a thread or draws a key."""

import gc
import importlib
import itertools

from sqlalchemy import create_engine

from projections import seeded_projections
from veilmatch_cli.main import main
from veilmatch_core.parameters import parameters_for
from veilmatch_core.protocols import admission
from veilmatch_core.ring import ring_for
from veilmatch_dbserver.storage.migrating import migrate

__all__ = ["main"]

for _module in (
    "pytest",  # A child of `multiprocessing` imports its parent's main script.
    "forks",
    "rich.progress",
    "rich.table",
    "psycopg",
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

ring_for(parameters_for(128))  # Its tables are kept.
with create_engine("sqlite://").begin() as _connection:
    migrate(_connection)  # Alembic and SQLAlchemy import more when they first run.

# Calls reach a shared server in any order, so only one seed for all makes each outcome certain.
admission.randomness = seeded_projections(itertools.repeat(0))
gc.freeze()
