"""The entry point: gathers the commands, and turns every failure into a message and exit code 2."""

import gc
import os
import signal
import sys
import threading
import traceback
from io import TextIOWrapper
from typing import cast

import click

from veilmatch_cli.commands import (
    accuracy,
    bench,
    clients,
    dedupe,
    demo,
    deploy,
    embed,
    faces,
    gallery,
    gateway,
    keys,
    operate,
    records,
    signing,
)
from veilmatch_cli.output import EXIT_ERROR
from veilmatch_core.errors import VeilmatchError


def _stop_at_end_of_stdin() -> None:
    while os.read(0, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


@click.group(
    commands=[
        accuracy.evaluate,
        accuracy.calibrate,
        bench.bench,
        clients.clients,
        dedupe.dedupe,
        demo.demo,
        deploy.init,
        deploy.serve,
        deploy.up,
        deploy.renew,
        deploy.recover,
        embed.embed,
        faces.enrol,
        faces.import_labelled,
        faces.verify,
        faces.identify,
        faces.subjects,
        faces.erase,
        faces.unlock,
        gallery.gallery,
        gateway.gateway,
        keys.rotate_key,
        keys.keys,
        operate.status,
        operate.backup,
        operate.restore,
        records.show_subject,
        records.export,
        records.audit,
        signing.jwks,
        signing.renew_signing_key,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="veilmatch")
@click.option("--stop-with-stdin", is_flag=True, hidden=True)  # For a child of ours.
def cli(stop_with_stdin: bool) -> None:
    """Face verification on encrypted templates. Start with `veilmatch demo`."""
    if stop_with_stdin:
        threading.Thread(target=_stop_at_end_of_stdin, daemon=True).start()


def _run() -> int:
    try:
        # On Windows, click would expand an id such as `*` or `%USERNAME%`, even in quotes.
        code = cli.main(prog_name="veilmatch", standalone_mode=False, windows_expand_args=False)
        return int(code or 0)
    except SystemExit as stopped:  # On a closed pipe, click and rich exit with 1: "no match".
        return EXIT_ERROR if stopped.code else 0
    except click.ClickException as error:
        error.show()
    except click.Abort as stopped:  # Click also raises this for an EOFError from anywhere.
        if isinstance(stopped.__cause__, EOFError):
            traceback.print_exception(stopped.__cause__)
        else:
            click.echo("Interrupted.", err=True)
    except (VeilmatchError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
    except Exception:
        traceback.print_exc()
    return EXIT_ERROR


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its failures reach us as errors.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that commands clean up.
    if sys.platform == "win32":  # Where a pipe's code page would lack most ids' letters.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        code = _run()
    except OSError:  # Not even the error could be written.
        code = EXIT_ERROR
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again as it ends, and then exit with 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            code = EXIT_ERROR
    gc.freeze()  # Which spares the last collections.
    sys.exit(code)
