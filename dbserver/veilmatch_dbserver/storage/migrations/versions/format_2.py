"""Format 2: galleries get floors under their thresholds, and failures are counted by the day."""

import json

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _add_signing_keys()
    _add_challenges()
    _record_outcomes()
    op.add_column(
        "attempts", sa.Column("day_failures", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column(
        "attempts", sa.Column("day_began_ns", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("galleries", sa.Column("floors", sa.Text(), nullable=False, server_default=""))
    _record_moves_and_searches()
    op.add_column(
        "galleries", sa.Column("last_unique", sa.BigInteger(), nullable=False, server_default="0")
    )
    _record_subjects()
    _index_backups()
    connection = op.get_bind()
    for row in connection.execute(sa.text("SELECT id, settings FROM galleries")).all():
        settings = json.loads(row.settings)
        floors = {
            "threshold": _floor(settings["threshold"], settings["fmr"]),
            "identify_threshold": _floor(settings["identify_threshold"], settings["fpir"]),
        }
        connection.execute(
            sa.text("UPDATE galleries SET floors = :floors WHERE id = :id"),
            {"floors": json.dumps(floors), "id": row.id},
        )


def _record_moves_and_searches() -> None:
    """Notes when a template last changed lanes, and which galleries the audit log saw searched."""
    op.add_column(
        "templates", sa.Column("moved", sa.BigInteger(), nullable=False, server_default="0")
    )
    moved = sa.text("moved > 0")
    op.create_index(
        "templates_moved",
        "templates",
        ["gallery_id", "moved"],
        sqlite_where=moved,
        postgresql_where=moved,
    )
    op.add_column(
        "galleries", sa.Column("searched", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute(
        "UPDATE galleries SET searched = true "
        "WHERE name IN (SELECT gallery FROM audit WHERE action = 'identify')"
    )


def _index_backups() -> None:
    """Lets a scrape of the metrics find the last backup without reading the whole audit log."""
    done = sa.text("action = 'backup' AND outcome = 'ok'")
    op.create_index("audit_backups", "audit", ["time_ns"], sqlite_where=done, postgresql_where=done)


def _add_signing_keys() -> None:
    """Adds the table for the keys of signed results. A server fills it when it starts."""
    op.create_table(
        "signing_keys",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("seed", sa.LargeBinary(), nullable=False),
        sa.Column("published_until_ns", sa.BigInteger()),
    )


def _add_challenges() -> None:
    """Adds the table of the challenges that devices can still answer."""
    op.create_table(
        "challenges",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("gallery_id", sa.BigInteger(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("issued_ns", sa.BigInteger(), nullable=False),
        sa.Column("used_by", sa.LargeBinary()),
    )
    op.create_index("challenges_by_hash", "challenges", ["hash"], unique=True)
    op.create_index("challenges_by_age", "challenges", ["issued_ns"])


def _record_subjects() -> None:
    """Gives each subject a row. Service time starts at 0, so retention counts from the upgrade."""
    for name in ("served_ns", "served_at_ns"):
        op.add_column(
            "deployment", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
        )
    op.create_table(
        "subjects",
        sa.Column("id", sa.LargeBinary(), primary_key=True),
        sa.Column("gallery_id", sa.BigInteger(), nullable=False),
        sa.Column("matched_ns", sa.BigInteger()),
        sa.Column("used_ns", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    connection = op.get_bind()
    enrolled = connection.execute(sa.text("SELECT DISTINCT gallery_id, subject FROM templates"))
    add = sa.text("INSERT INTO subjects (id, gallery_id, used_ns) VALUES (:id, :gallery, 0)")
    for rows in enrolled.partitions(2000):
        connection.execute(add, [{"id": g.to_bytes(8) + who, "gallery": g} for g, who in rows])
    op.create_index("subjects_by_use", "subjects", ["gallery_id", "used_ns"])


def _floor(cosine: float | None, rate: float) -> dict[str, float | None]:
    """Returns the floor under a threshold of format 1: 0.05 lower, or ten times its rate."""
    return {
        "cosine": None if cosine is None else max(-1, round(cosine - 0.05, 12)),
        "rate": min(0.5, float(f"{rate * 10:.12g}")),
    }


def _record_outcomes() -> None:
    """Adds what lets a call take effect once, and the audit log's tokens and hits."""
    op.create_table(
        "outcomes",
        sa.Column("id", sa.LargeBinary(), primary_key=True),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("outcome", sa.LargeBinary()),
        sa.Column("only_for", sa.LargeBinary()),
        sa.Column("holders", sa.Integer(), nullable=False),
        sa.Column("event_id", sa.BigInteger()),
        sa.Column("old_key_id", sa.Text()),
        sa.Column("expires_ns", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("outcomes_by_expiry", "outcomes", ["expires_ns"])
    op.create_table(
        "tombstones", sa.Column("id", sa.LargeBinary(), primary_key=True), sqlite_with_rowid=False
    )
    op.add_column(
        "attempts", sa.Column("previous_ns", sa.BigInteger(), nullable=False, server_default="0")
    )
    for name in ("token", "hits"):
        op.add_column("audit", sa.Column(name, sa.Text(), nullable=False, server_default=""))
