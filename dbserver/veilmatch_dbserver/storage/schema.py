"""The tables as they are today. A change here needs a migration. Every table's key is `id`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData()

# SQLite orders a table by its key only if that is spelled INTEGER, which there has 64 bits.
Id = BigInteger().with_variant(Integer, "sqlite")

deployment = Table(
    "deployment",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    # Row ids and revisions come from here. Taking some locks the row, which orders all changes.
    Column("serial", BigInteger, nullable=False),
    Column("catalog_revision", BigInteger, nullable=False),  # Of keys, galleries and clients.
    Column("ledger_applied_ns", BigInteger, nullable=False),
    Column("pseudonym_check", LargeBinary, nullable=False),
    # The service time, and the time of day at which it was saved. See `service_time`.
    Column("served_ns", BigInteger, nullable=False, server_default="0"),
    Column("served_at_ns", BigInteger, nullable=False, server_default="0"),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("security", Integer, nullable=False),
    Column("revision", BigInteger, nullable=False),  # The highest is the current key's.
)

retired_keys = Table(  # No page needs them, and they have yet to be destroyed.
    "retired_keys", metadata, Column("id", Text, primary_key=True)
)

signing_keys = Table(
    "signing_keys",
    metadata,
    Column("id", Text, primary_key=True),  # The `kid` of its tokens.
    Column("seed", LargeBinary, nullable=False),
    Column("published_until_ns", BigInteger),  # NULL for the current key.
    info={"backed_up": False},
)

galleries = Table(
    "galleries",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("name", Text, unique=True),  # NULL once deleted, until its pages are gone.
    Column("scheme", Text, nullable=False),
    Column("dim", Integer, nullable=False),
    Column("model", Text),
    Column("settings", Text, nullable=False),
    Column("floors", Text, nullable=False, server_default=""),  # As JSON, like the settings.
    Column("searched", Boolean, nullable=False, server_default=false()),  # So it needs an index.
    # The revision of its newest unique enrolment.
    Column("last_unique", BigInteger, nullable=False, server_default="0"),
)

pages = Table(
    "pages",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("gallery_id", BigInteger, ForeignKey("galleries.id"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("key_id", Text, ForeignKey("keys.id"), nullable=False),
    Column("checksum", LargeBinary, nullable=False),
    # One bit for each lane: it holds a template, an erased one, or noise only.
    Column("live", BigInteger, nullable=False),
    Column("erased", BigInteger, nullable=False),
    Column("free", BigInteger, nullable=False),
    Column("damaged", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index("pages_by_number", "gallery_id", "number", unique=True),
    Index("pages_by_revision", "gallery_id", "revision", "number"),
    Index("pages_by_key", "key_id", "id"),
    *(
        Index(f"pages_{name}", *columns, sqlite_where=text(where), postgresql_where=text(where))
        for name, columns, where in [
            ("with_room", ("gallery_id", "key_id", "number"), "free > 0"),
            ("to_scrub", ("id",), "erased > 0"),
            ("damaged", ("id",), "damaged"),
        ]
    ),
)

ciphertexts = Table(  # Apart from `pages`, so that those can be listed without reading these.
    "ciphertexts",
    metadata,
    Column("id", Id, ForeignKey("pages.id"), primary_key=True, autoincrement=False),
    # SQLite keeps up to 4 kB of a row in its tree, and can leave stale copies of that part behind.
    Column("padding", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

templates = Table(
    "templates",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),  # Also the revision that added it.
    Column("gallery_id", BigInteger, ForeignKey("galleries.id"), nullable=False),
    Column("token", LargeBinary, nullable=False),  # The template id that clients know.
    Column("subject", LargeBinary, nullable=False),  # A keyed pseudonym.
    Column("place", BigInteger, nullable=False),  # Page number * lanes + lane.
    Column("enrolled_ns", BigInteger, nullable=False),
    Column("moved", BigInteger, nullable=False, server_default="0"),  # When, as a revision, or 0.
    Index("templates_by_token", "gallery_id", "token", unique=True),
    Index("templates_by_subject", "gallery_id", "subject"),
    Index("templates_by_place", "gallery_id", "place", unique=True),
    Index(
        "templates_moved",
        "gallery_id",
        "moved",
        sqlite_where=text("moved > 0"),
        postgresql_where=text("moved > 0"),
    ),
)

# The only place where a subject id is spelled out. Rows are appended, and on erasure overwritten
# with zeros. They are never indexed, and never deleted singly: SQLite leaves stale copies of the
# rows that it moves. See `space.drop_erased_names`.
names = Table(
    "names",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),  # The template's.
    Column("name", LargeBinary, nullable=False),
)

subjects = Table(
    "subjects",
    metadata,
    Column("id", LargeBinary, primary_key=True),  # The gallery's id, then the subject's pseudonym.
    Column("gallery_id", BigInteger, nullable=False),
    Column("matched_ns", BigInteger),
    Column("used_ns", BigInteger, nullable=False),  # The last match or enrolment, in service time.
    Index("subjects_by_use", "gallery_id", "used_ns"),
    sqlite_with_rowid=False,  # Or reading it in the order of its key would jump between pages.
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", LargeBinary, primary_key=True),  # The gallery's id, then the subject's pseudonym.
    Column("failures", Integer, nullable=False),  # In a row.
    Column("last_ns", BigInteger, nullable=False),
    Column("day_failures", Integer, nullable=False, server_default="0"),
    Column("day_began_ns", BigInteger, nullable=False, server_default="0"),
    Column("previous_ns", BigInteger, nullable=False, server_default="0"),  # Before `last_ns`.
)

clients = Table(
    "clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("grants", Text, nullable=False),
    Column("calls_per_second", Double, nullable=False),
    Column("misses_per_hour", Double, nullable=False),
    Column("certificate_expires", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("strikes", Text, nullable=False),  # When it last sent malformed ciphertexts.
)

COMPLETED_BACKUP = text("action = 'backup' AND outcome = 'ok'")

audit = Table(
    "audit",
    metadata,
    Column("id", Id, primary_key=True),
    Column("time_ns", BigInteger, nullable=False),
    Column("client", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("gallery", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("token", Text, nullable=False, server_default=""),
    Column("hits", Text, nullable=False, server_default=""),  # Pseudonyms, with spaces between.
    Index(
        "audit_backups", "time_ns", sqlite_where=COMPLETED_BACKUP, postgresql_where=COMPLETED_BACKUP
    ),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("id", LargeBinary, primary_key=True),  # A keyed hash of the client and its call's id.
    Column("request", LargeBinary, nullable=False),  # A keyed hash of what was asked.
    Column("outcome", LargeBinary),  # Encrypted. NULL until the call has one.
    Column("only_for", LargeBinary),  # If set, the outcome is only for a copy with this hash.
    Column("holders", Integer, nullable=False),  # Copies of a verification that share one attempt.
    Column("event_id", BigInteger),  # The audit event of a failure that a copy may yet mend.
    Column("old_key_id", Text),  # The key that a rotation destroys.
    Column("expires_ns", BigInteger, nullable=False),
    Index("outcomes_by_expiry", "expires_ns"),
    sqlite_with_rowid=False,  # Or the key would be stored twice.
)

challenges = Table(
    "challenges",
    metadata,
    Column("id", Id, primary_key=True),
    Column("hash", LargeBinary, nullable=False),  # Of the whole challenge. An answer names it.
    Column("gallery_id", BigInteger, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),  # A pseudonym, as in the audit log.
    Column("key_id", Text, nullable=False),
    Column("issued_ns", BigInteger, nullable=False),
    Column("used_by", LargeBinary),  # A keyed hash of the call that used it up, and of its bytes.
    Index("challenges_by_hash", "hash", unique=True),
    Index("challenges_by_age", "issued_ns"),
    info={"backed_up": False},
)

tombstones = Table(
    "tombstones", metadata, Column("id", LargeBinary, primary_key=True), sqlite_with_rowid=False
)


def upsert_into(table: Table, dialect: str) -> sqlite.Insert | postgresql.Insert:
    """Returns an INSERT that takes an ON CONFLICT clause, for this kind of database."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
