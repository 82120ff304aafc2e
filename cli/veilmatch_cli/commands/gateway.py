"""The commands that serve the gateway, and add, list and revoke its tokens."""

import functools
import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilmatch_cli.connecting import FILE, FOLDER, config_option, role_option
from veilmatch_cli.inputs import ModelChoice, face_model_options
from veilmatch_cli.output import json_option, report, report_table
from veilmatch_core.errors import MissingExtra

if TYPE_CHECKING:
    from veilmatch.gateway.tokens import Tokens

_state_option = click.option(
    "--state",
    type=FOLDER,
    envvar="VEILMATCH_GATEWAY_STATE",
    show_envvar=True,
    metavar="DIR",
    help="Where tokens are kept.  [default: gateway, in the client's folder]",
)


def _state_folder(config: Path | None, state: Path | None) -> Path:
    from veilmatch.folder import ClientSettings

    if state:
        return state
    if not config:
        raise click.UsageError("Missing option '--config'.")
    folder = config.parent if config.is_file() else config
    ClientSettings.read(folder)  # So that no token goes to a mistyped folder.
    return folder / "gateway"


@click.group(invoke_without_command=True)
@config_option(required=False)
@_state_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback: HTTPS.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8440, show_default=True, help="0: a free one."
)
@click.option("--name", "names", multiple=True, help="A host name that callers use. Repeat it.")
@click.option("--tls-cert", type=FILE, help="A PEM chain.  [default: self-signed, if needed]")
@click.option("--tls-key", type=FILE, help="Its private key.")
@click.option("--liveness", metavar="MODULE:FUNCTION", help="Your check of every sample.")
@click.option(
    "--liveness-timeout",
    type=click.FloatRange(0, min_open=True),
    default=10,
    show_default=True,
    metavar="SECONDS",
)
@face_model_options
@json_option
@click.pass_context
def gateway(context: click.Context, /, **options: Any) -> None:
    """Serve a REST API for applications in any language, and a console."""
    if context.invoked_subcommand is None:
        _serve(**options)


def _serve(
    config: Path | None,
    state: Path | None,
    host: str,
    port: int,
    names: tuple[str, ...],
    tls_cert: Path | None,
    tls_key: Path | None,
    liveness: str | None,
    liveness_timeout: float,
    model_choice: ModelChoice,
    as_json: bool,
) -> None:
    if not all(map(find_spec, ("fastapi", "python_multipart", "uvicorn"))):
        raise MissingExtra.named("gateway", "The gateway")
    if config is None:
        raise click.UsageError("Missing option '--config'.")
    if (tls_cert is None) != (tls_key is None):
        raise click.UsageError("Give --tls-cert and --tls-key together.")
    from veilmatch import Client
    from veilmatch.gateway.app import create_app
    from veilmatch.gateway.liveness import Liveness, load_hook
    from veilmatch.gateway.server import Server
    from veilmatch.gateway.tokens import Tokens

    state = _state_folder(config, state)
    tokens, tls = Tokens(state), (tls_cert, tls_key) if tls_cert and tls_key else None
    check = None if liveness is None else Liveness(load_hook(liveness), liveness_timeout)
    model = model_choice.load() if model_choice != ModelChoice() else None
    with Client.from_config(config, face_model=model) as client:
        pin = model.pin if model else None
        app = create_app(client, tokens, names=[host, *names], liveness=check, model=pin)
        server = Server(app, host, port, state=state, names=names, tls=tls)
        first = tokens.add_first()
        if as_json:
            click.echo(json.dumps({"url": server.url, "token": first}))
        else:
            _greet(server.url, server.self_signed, first)
        server.run()


def _greet(url: str, self_signed: Path | None, first_token: str | None) -> None:
    click.echo(f"The console is at {url}/ and the API's reference at {url}/docs")
    if self_signed:
        click.echo(f"The certificate is self-signed. Have callers trust {self_signed}")
    if first_token:
        click.echo(
            f"\nThe token 'first' administers every gallery for a day. It is shown only now:\n\n"
            f"  {first_token}\n\nMake narrower, lasting ones with `veilmatch gateway token add`."
        )


@gateway.group()
def token() -> None:
    """Add, list and revoke tokens. A running gateway follows at once."""


def _with_tokens(command: Callable[..., None]) -> Callable[..., Any]:
    """Takes --config and --state after the subcommand, or before it."""

    @functools.wraps(command)
    def opened(**arguments: Any) -> None:
        from veilmatch.gateway.tokens import Tokens

        context = click.get_current_context()
        assert context.parent and context.parent.parent
        outer = context.parent.parent.params

        def chosen(name: str) -> Path | None:
            here = arguments.pop(name)
            typed = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
            return here if typed else outer[name]  # type: ignore[no-any-return]

        command(Tokens(_state_folder(chosen("config"), chosen("state"))), **arguments)

    return config_option(required=False)(_state_option(json_option(opened)))  # type: ignore[no-any-return]


def _limit_option(name: str, default: int, text: str) -> Callable[..., Any]:
    return click.option(name, type=click.IntRange(0), default=default, show_default=True, help=text)


@token.command("add")
@click.argument("name")
@role_option
@_limit_option("--calls-per-second", 100, "0 for no limit.")
@_limit_option("--misses-per-hour", 200, "Searches that find nobody. 0 for no limit.")
@click.option("--days", type=click.IntRange(1, 36500), help="Until it expires.  [default: never]")
@_with_tokens
def add_token(tokens: "Tokens", name: str, as_json: bool, **terms: Any) -> None:
    """Make a token, and print it this once."""
    secret = tokens.add(name, **terms)
    report(as_json, {"name": name, "token": secret}, secret)


@token.command("list")
@_with_tokens
def list_tokens(tokens: "Tokens", as_json: bool) -> None:
    """List tokens with their roles and limits."""
    shown = [{k: v for k, v in vars(held).items() if k != "version"} for held in tokens.all()]
    rows = (
        (
            held.name,
            ", ".join(map(str, held.grants)),
            held.calls_per_second or "-",
            held.misses_per_hour or "-",
            held.expires.date() if held.expires else "never",
        )
        for held in tokens.all()
    )
    report_table(as_json, shown, ["Token", "Roles", "Calls/s", "Misses/h", "Expires"], rows)


@token.command("revoke")
@click.argument("name")
@_with_tokens
def revoke_token(tokens: "Tokens", name: str, as_json: bool) -> None:
    """Revoke a token, from its next request."""
    tokens.revoke(name)
    report(as_json, {"revoked": name}, f"Revoked {name!r}")
