"""Runs the web login on this machine, with servers and accounts that last until it is stopped."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import click
import uvicorn

from backend import Files, create_app
from store import Store
from veilmatch import Client, FaceModel, VeilmatchError, WrongModel
from veilmatch.gateway.tls import self_signed
from veilmatch.photos.weights import Sources, checked_sha256
from veilmatch.testing import deployment
from veilmatch_core.models import YUNET

HERE = Path(__file__).resolve().parent
GALLERY, CLIENT = "users", "web-login"


@click.command(help=__doc__)
@click.option("--model", help="The face model's profile. By default, a 261 MB download.")
@click.option("--recogniser", metavar="FILE", help="The recogniser's ONNX file.")
@click.option("--detector", metavar="FILE", help="face_detection_yunet_2023mar.onnx.")
@click.option("--threshold", type=float, help="The cosine that signs in, if the profile has none.")
@click.option("--host", default="localhost", help="This machine's address, for a phone to reach.")
@click.option("--port", default=8000, show_default=True, help="With 0, a free one is taken.")
def main(
    model: str | None,
    recogniser: str | None,
    detector: str | None,
    threshold: float | None,
    host: str,
    port: int,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Either signal cleans up.
    if not (npm := shutil.which("npm")):
        raise click.ClickException("the page is built with npm; install Node.js 20.19 or later")
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}") from None

    # The backend never runs the model. It is loaded here to check the files and learn their pin.
    click.echo("Checking the face model...")
    profile = FaceModel.load(model, detector=detector, recogniser=recogniser).profile
    if not (threshold := threshold or profile.threshold):
        raise click.ClickException("no threshold is known for these weights; give --threshold")
    sources = Sources.chosen(detector, recogniser)
    try:  # Python takes any build of YuNet, and ONNX Runtime cannot run them all.
        checked_sha256(sources.detector_file(), YUNET)
    except WrongModel:
        raise click.ClickException(f"the page needs {YUNET.file_name} as its --detector") from None

    click.echo("Starting the servers...")
    with deployment() as admin, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        admin.create_gallery(
            GALLERY,
            model=profile.pin,
            threshold=threshold,
            identify_threshold=profile.identify_threshold or threshold,
            unique=True,
        )
        # The backend cannot search, so it never learns whose face a refused sign-up matched.
        roles = [(role, GALLERY) for role in ("enrol", "verify", "erase")]
        admin.add_client(CLIENT, folder / CLIENT, roles)

        click.echo("Building the page...")
        files = Files(
            folder / "page", sources.detector_file(), sources.recogniser_file(profile.weights)
        )
        build_page(npm, files.page, profile.pin, folder / CLIENT / "authserver-authority.pem")

        # Browsers give the camera only to localhost and to HTTPS.
        certificate, key = (None, None) if host == "localhost" else self_signed(folder, [host])
        origin = f"{'https' if certificate else 'http'}://{host}:{listener.getsockname()[1]}"
        with Client.from_config(folder / CLIENT) as client:
            store = Store(folder / "accounts.db")
            app = create_app(client, GALLERY, CLIENT, store, files, origin)
            config = uvicorn.Config(
                app, log_level="warning", ssl_certfile=certificate, ssl_keyfile=key
            )
            click.echo(f"Open {origin} (Ctrl+C stops it, and deletes all accounts)")
            # Uvicorn stops at either signal. A second one must not cut the deleting short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            uvicorn.Server(config).run([listener])


def build_page(npm: str, page: Path, pin: str, authority: Path) -> None:
    """Builds the page, with all that it trusts written into its code."""
    trusted = {
        "VITE_AUTHORITY": authority.read_text("utf-8"),
        "VITE_GALLERY": GALLERY,
        "VITE_MODEL": pin,
    }
    install = ["install", "--no-audit", "--no-fund", "--prefer-offline"]
    for folder, arguments in (
        (HERE.parents[1] / "client" / "js", install),  # This builds the veilmatch package.
        (HERE, install),
        (HERE, ["run", "build", "--", "--outDir", str(page)]),
    ):
        done = subprocess.run(
            [npm, *arguments], cwd=folder, env=os.environ | trusted, capture_output=True
        )
        if done.returncode:
            output = (done.stdout + done.stderr).decode(errors="replace")
            raise click.ClickException(f"npm {arguments[0]} failed in {folder}:\n{output}")


if __name__ == "__main__":
    try:
        main()
    except VeilmatchError as error:
        raise SystemExit(f"Error: {error}") from None
