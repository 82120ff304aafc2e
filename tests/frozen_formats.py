"""Starts a deployment from what an earlier release stored."""

import shutil
import tomllib

from support import configure, veilmatch

SOURCES = ["folders", "backup", "backup into PostgreSQL"]


def put_in_place(own, frozen, source, request=None):
    """Gives the deployment all that was stored, but keeps its new certificates and ports."""
    authserver, dbserver = own.folder / "authserver", own.folder / "dbserver"
    for party in ("authserver", "dbserver", "admin"):
        config = own.folder / party / "config.toml"
        fresh = tomllib.loads(config.read_text())
        shutil.copy(frozen / f"{party}.toml", config)
        addresses = fresh.keys() & {"listen", "dbserver", "authservers"}
        configure(config.parent, **{name: fresh[name] for name in addresses})
    shutil.copy(frozen / "ledger.log", dbserver)
    shutil.copy(frozen / "INSECURE-TEST-pseudonym.key", dbserver / "pseudonym.key")
    shutil.rmtree(authserver / "keys")
    if source == "folders":
        for folder in (authserver / "keys", dbserver / "data"):
            folder.mkdir()
        shutil.copy(frozen / "INSECURE-TEST-KEY.key", authserver / "keys")
        shutil.copy(frozen / "veilmatch.db", dbserver / "data")
        return
    if "PostgreSQL" in source:
        configure(dbserver, database=request.getfixturevalue("postgres_url"))
    passphrase = {"VEILMATCH_PASSPHRASE": "insecure test passphrase"}
    veilmatch("keys", "import", authserver, frozen / "INSECURE-TEST-KEY.export", env=passphrase)
    veilmatch("restore", frozen / "veilmatch.backup", dbserver)
