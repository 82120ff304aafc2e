"""A Ray cluster of several nodes on loopback, with a token and TLS, in a process of its own."""

import datetime
import ipaddress
import os
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import make_url

from veilmatch_dbserver.cluster.runtime import private_environment, short_temporary_folder
from veilmatch_dbserver.folder import DatabaseSettings
from veilmatch_dbserver.storage.store import Store
from veilmatch_service.folders import Role

GUIDE = Path(__file__).parents[2] / "docs" / "scaling.md"

_KEEPER = """
import sys
from ray.cluster_utils import Cluster

head = {"num_cpus": 0, "include_dashboard": False}
head["_system_config"] = {"health_check_period_ms": 300}  # Notices a dead node sooner.
cluster = Cluster(True, head_node_args=head)
print(cluster.address, file=answers, flush=True)
for _ in sys.stdin:
    node = cluster.add_node(num_cpus=1, object_store_memory=300 << 20)
    print(node.all_processes["raylet"][0].process.pid, file=answers, flush=True)
cluster.shutdown()
"""


def tls_environment(folder):
    """One certificate, which is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=ray"), datetime.timedelta(days=1)
    hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "ray.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "ray.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return {
        "RAY_USE_TLS": "1",
        "RAY_TLS_CA_CERT": str(folder / "ray.pem"),
        "RAY_TLS_SERVER_CERT": str(folder / "ray.pem"),
        "RAY_TLS_SERVER_KEY": str(folder / "ray.key"),
    }


def workers_under(process):
    return [p for p in process.children(recursive=True) if p.name().startswith("ray::Worker")]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


class Nodes:
    """A head that runs no shard, and nodes of one core each."""

    def __init__(self, keeper, answers, environment):
        self._keeper, self._answers, self.environment = keeper, answers, environment
        self.address = answers.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def add(self):
        """Returns the node's raylet, which is the parent of its workers."""
        print(file=self._keeper.stdin, flush=True)
        return psutil.Process(int(self._answers.readline()))


@contextmanager
def running_nodes():
    with short_temporary_folder() as home:
        environment = private_environment(Path(home)) | tls_environment(Path(home))
        reading, writing = os.pipe()  # Ray prints to standard output.
        with (
            os.fdopen(reading) as answers,
            subprocess.Popen(
                [sys.executable, "-c", f"answers = open({writing}, 'w'){_KEEPER}"],
                stdin=subprocess.PIPE,
                text=True,
                env=environment,
                pass_fds=[writing],
            ) as keeper,
        ):
            os.close(writing)
            try:
                yield Nodes(keeper, answers, environment)
            finally:
                kill_tree(psutil.Process(keeper.pid))


def create_tables(folder):
    store = Store.of(folder, DatabaseSettings.read(folder, Role.DBSERVER))
    store.prepare()
    store.database.close()


@contextmanager
def worker_role(url):
    """Runs the guide's SQL under a name of its own, and yields that role's URL."""
    name, password = f"worker_{secrets.token_hex(6)}", secrets.token_hex(8)
    [sql] = re.findall(r"(?s)```sql\n(.*?)```", GUIDE.read_text())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(sql.replace("veilmatch_worker", name).replace("'...'", f"'{password}'"))
        try:
            theirs = make_url(url).set(username=name, password=password)
            yield theirs.render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")
