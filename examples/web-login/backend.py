"""The login's backend. It relays challenges and answers, and can read no face in them."""

import logging
import math
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import jwt
from fastapi import Body, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import StringConstraints
from starlette.middleware.gzip import GZipMiddleware

from guard import Cookie, guard
from store import ATTEMPT_SECONDS, SESSION_SECONDS, Attempt, Session, Store
from veilmatch import (
    ChallengeExpired,
    Client,
    DuplicateFace,
    InvalidArgument,
    RateLimited,
    Sealed,
    Unavailable,
    UnknownSubject,
    VeilmatchError,
)

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._@-]{1,64}$"), Body()]
Text = Annotated[str, Body(embed=True)]

NAME_TAKEN = "This name is taken. Sign in, or choose another."
NO_ACCOUNT = "No account has this name. Sign up first."
TOO_LATE = "That took too long. Please try again."


class Files(NamedTuple):
    page: Path  # The folder that Vite built.
    detector: Path
    recogniser: Path


def create_app(
    client: Client, gallery: str, client_name: str, store: Store, files: Files, origin: str
) -> FastAPI:
    """Returns the application that browsers reach at `origin`.

    The gallery must be unique, and the client needs its roles enrol, verify and erase.
    """
    users = client.gallery(gallery)
    attempt_cookie = Cookie("attempt", ATTEMPT_SECONDS, origin)
    session_cookie = Cookie("session", SESSION_SECONDS, origin)
    app = FastAPI(openapi_url=None)
    guard(app, origin)

    def attempt_of(request: Request, action: str) -> Attempt:
        if attempt := store.attempt(attempt_cookie.get(request), action):
            return attempt
        raise HTTPException(400, TOO_LATE)

    def session_of(request: Request) -> Session:
        if session := store.session(session_cookie.get(request)):
            return session
        raise HTTPException(401, "Your session has ended. Please sign in again.")

    @app.post("/api/challenge")
    def begin(
        action: Annotated[Literal["enrol", "verify"], Body()], name: Name, response: Response
    ) -> dict[str, str]:
        subject = store.subject_of(name)
        if action == "enrol":
            if subject:
                raise HTTPException(409, NAME_TAKEN)
            # The face servers learn no name, and a new account never gets an erased one's id.
            subject = secrets.token_hex(16)
        if not subject:
            raise HTTPException(404, NO_ACCOUNT)
        challenge = users.challenge(action, subject)
        attempt_cookie.set(response, store.begin_attempt(action, name, subject))
        return {"challenge": challenge}

    @app.post("/api/sign-up", status_code=204)
    def sign_up(answer: Text, request: Request) -> None:
        attempt, face = attempt_of(request, "enrol"), Sealed(answer)
        if not store.end_attempt(attempt):
            raise HTTPException(400, TOO_LATE)
        # The account comes first: a face without one could be neither used nor erased.
        if not store.add_account(attempt.name, attempt.subject):
            raise HTTPException(409, NAME_TAKEN)
        try:
            users.enrol(attempt.subject, face)
        except Unavailable:  # The face may have been stored all the same.
            erase(attempt.subject)
            raise
        except VeilmatchError:
            store.remove_account(attempt.subject)
            raise

    @app.post("/api/sign-in")
    def sign_in(answer: Text, request: Request) -> dict[str, str]:
        attempt = attempt_of(request, "verify")
        result = users.verify(attempt.subject, Sealed(answer), audience=origin, nonce=attempt.id)
        if not result.token:
            raise HTTPException(401, "This is not the face of that account.")
        return {"token": result.token}

    @app.post("/api/session", status_code=204)
    def open_session(token: Text, request: Request, response: Response) -> None:
        """The only way to a session. It trusts the token alone, as another service could."""
        attempt = attempt_of(request, "verify")
        wanted = {"sub": attempt.subject, "nonce": attempt.id, "gallery": gallery}
        claims = checked_claims(token, client.jwks(), origin, wanted | {"azp": client_name})
        if not (claims and store.end_attempt(attempt)):
            raise HTTPException(401, "The proof of your sign-in is not valid. Please try again.")
        if not (cookie := store.open_session(attempt.subject, claims["iat"])):
            raise HTTPException(404, NO_ACCOUNT)
        store.end_session(session_cookie.get(request))
        session_cookie.set(response, cookie)

    @app.delete("/api/session", status_code=204)
    def sign_out(request: Request, response: Response) -> None:
        store.end_session(session_cookie.get(request))
        session_cookie.set(response, "")

    @app.get("/api/account")
    def account(request: Request) -> dict[str, object]:
        return session_of(request)._asdict()

    @app.delete("/api/account", status_code=204)
    def erase_account(request: Request, response: Response) -> None:
        erase(session_of(request).subject)
        session_cookie.set(response, "")

    def erase(subject: str) -> None:
        """The face goes first, so that a failure leaves an account with which to try again."""
        with suppress(UnknownSubject):
            users.erase(subject)
        store.remove_account(subject)

    @app.get("/")
    def login_page() -> Response:
        return FileResponse(files.page / "index.html")

    @app.get("/account")
    def account_page(request: Request) -> Response:
        if not store.session(session_cookie.get(request)):
            return RedirectResponse("/")
        return FileResponse(files.page / "account.html")

    @app.get("/models/{role}.onnx")
    def model(role: Literal["detector", "recogniser"]) -> Response:
        return FileResponse(files.detector if role == "detector" else files.recogniser)

    @app.exception_handler(VeilmatchError)
    def refuse(_: Request, error: VeilmatchError) -> Response:
        status, words = in_plain_words(error)
        return JSONResponse({"detail": words}, status)

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(_: Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": "The request is malformed. Please reload the page."}, 422)

    assets = StaticFiles(directory=files.page / "assets")
    app.mount("/assets", GZipMiddleware(assets, compresslevel=3))
    return app


def checked_claims(
    token: str, jwks: dict[str, Any], audience: str, wanted: dict[str, str]
) -> dict[str, Any] | None:
    """Returns the token's claims if it is signed, fresh, for this audience, and as wanted."""
    try:
        key = jwt.PyJWKSet.from_dict(jwks)[jwt.get_unverified_header(token)["kid"]]
        claims = jwt.decode(token, key, ["ES256"], audience=audience, leeway=5)
    except (jwt.InvalidTokenError, KeyError):
        return None
    return claims if all(claims.get(name) == value for name, value in wanted.items()) else None


def in_plain_words(error: VeilmatchError) -> tuple[int, str]:
    """Returns a status and words for the visitor. The error's own message is for the operator."""
    match error:
        case DuplicateFace():
            return 409, "This face has an account already. Sign in to that one."
        case ChallengeExpired():
            return 400, TOO_LATE
        case InvalidArgument():
            return 400, "What your device sent could not be used. Please try again."
        case RateLimited(retry_after=seconds) if seconds is not None:
            return 429, f"Too many tries. Please wait {math.ceil(seconds)} seconds."
        case RateLimited():
            return 429, "This account is locked after too many tries. Please contact us."
    logging.getLogger(__name__).error("%s: %s", type(error).__name__, error)
    return 503, "The face check is not available. Please try again later."
