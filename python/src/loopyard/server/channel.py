"""Calls to a server: its address, TLS and token, and what happens when a call fails."""

from __future__ import annotations

import os
import random
import ssl
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from grpc import StatusCode

from ..errors import AccessError, InputError, LoopyardError, NotFoundError, PhaseError, UnavailableError
from ..progress import log
from .schema import METHODS

# A server that has never answered is more likely a wrong address than an outage.
FIRST_PATIENCE_SECONDS = 10.0

# It covers the upload of the largest archive.
CALL_SECONDS = 600.0

FIRST_BACKOFF_SECONDS = 0.05
MAX_BACKOFF_SECONDS = 1.0

# After this much silence a ping is sent, and gets as long again. So the connection to a machine that has
# vanished is given up at about the time that a standby takes over.
KEEPALIVE_MS = 5000

OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # The command line uses no proxy for its server either.
    ("grpc.enable_http_proxy", 0),
]

TRANSIENT = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED, StatusCode.UNKNOWN)

ERRORS: dict[StatusCode, tuple[type[LoopyardError], str]] = {
    StatusCode.INVALID_ARGUMENT: (InputError, ""),
    StatusCode.OUT_OF_RANGE: (InputError, ""),
    StatusCode.NOT_FOUND: (NotFoundError, ""),
    StatusCode.FAILED_PRECONDITION: (PhaseError, ""),
    StatusCode.UNAUTHENTICATED: (
        AccessError,
        "Set LOOPYARD_TOKEN, or give `token`. The operator has the tokens.",
    ),
    StatusCode.PERMISSION_DENIED: (AccessError, "Ask the operator for a token that may do this."),
    StatusCode.UNIMPLEMENTED: (LoopyardError, "Check that the server runs the same release as this package."),
}


class Outage(Exception):
    """A call failed in a way that another try may not."""


class Channel:
    def __init__(
        self, server: str, token: str | None, ca_file: str | os.PathLike[str] | None, patience: float
    ) -> None:
        scheme, target = _parse_address(server)
        self.address = f"{scheme}://{target}"
        self._metadata = _bearer(token)
        if scheme == "https":
            credentials = grpc.ssl_channel_credentials(_authorities(ca_file))
            self._channel = grpc.secure_channel(f"dns:///{target}", credentials, OPTIONS)
        else:
            self._channel = grpc.insecure_channel(f"dns:///{target}", OPTIONS)

        self._patience = min(patience, FIRST_PATIENCE_SECONDS)
        try:
            self.call("GetCatalog", {}, timeout=FIRST_PATIENCE_SECONDS)
        except BaseException:
            self.close()
            raise
        self._patience = patience

    def call(self, method: str, fields: dict[str, Any], timeout: float = CALL_SECONDS) -> Any:
        """The answer of a call that is safe to repeat."""
        [answer] = self.collect(method, fields, timeout)
        return answer

    def collect(self, method: str, fields: dict[str, Any], timeout: float = CALL_SECONDS) -> list[Any]:
        """All the answers of a short stream. After an outage, the stream is read again from its start."""
        backoff = self.backoff()
        while True:
            try:
                with closing(self.stream(method, fields, timeout)) as answers:
                    return list(answers)
            except Outage as outage:
                backoff.wait(outage)

    def stream(self, method: str, fields: dict[str, Any], timeout: float | None = None) -> Generator[Any]:
        """One try at a call. A caller that catches `Outage` can go on from the last answer."""
        path, request_type, response_type = METHODS[method]
        try:
            request = request_type(**fields)
        except (TypeError, ValueError) as error:
            raise InputError(f"an argument has a wrong type or value: {error}") from None

        start = self._channel.unary_stream(path, request_type.SerializeToString, response_type.FromString)
        answers = start(request, timeout=timeout, metadata=self._metadata)
        try:
            yield from answers
        except grpc.RpcError as error:
            raise self._translate(error.code(), error.details() or "") from None
        finally:
            answers.cancel()

    def backoff(self) -> Backoff:
        return Backoff(self.address, self._patience)

    def close(self) -> None:
        self._channel.close()

    def _translate(self, code: StatusCode, details: str) -> Exception:
        if code == StatusCode.UNAVAILABLE and _is_about_a_certificate(details):
            return UnavailableError(
                f"the certificate of {self.address} is not trusted: {details}\n"
                "Set LOOPYARD_CA_FILE or `ca_file` to its authority, and use a name that the certificate has."
            )
        # A proxy that loses its server resets the stream.
        if code in TRANSIENT or (code == StatusCode.INTERNAL and "RST_STREAM" in details):
            return Outage(details)

        error_type, advice = ERRORS.get(code, (LoopyardError, ""))
        return error_type(f"{details or code.name}\n{advice}".strip())


class Backoff:
    """The waits between the tries of one call. It gives up on an outage that lasts too long."""

    def __init__(self, address: str, patience: float) -> None:
        self._address = address
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        """Notes that the server has answered."""
        self._since: float | None = None
        self._seconds = FIRST_BACKOFF_SECONDS

    def wait(self, outage: Outage) -> None:
        if self._since is None:
            self._since = time.monotonic()
            log.info("Waiting for %s: %s", self._address, outage)
        if time.monotonic() - self._since >= self._patience:
            raise UnavailableError(
                f"cannot reach {self._address} after {self._patience:g} seconds: {outage}\n"
                "Check the address, with its http:// or https://, and that `loopyard serve` is running there."
            ) from None

        time.sleep(self._seconds * random.uniform(0.5, 1))
        self._seconds = min(self._seconds * 2, MAX_BACKOFF_SECONDS)


def _is_about_a_certificate(details: str) -> bool:
    signs = ("certificate_verify_failed", "hostname verification", "not in peer certificate")
    return any(sign in details.lower() for sign in signs)


def _parse_address(server: str) -> tuple[str, str]:
    """The scheme, and HOST:PORT. An error does not repeat the address, which may hold a password."""
    refusal = InputError("the server's address is not valid. Write http://HOST:PORT or https://HOST:PORT.")
    try:
        url = urlsplit(server if "://" in server else f"http://{server}")
        port = url.port
    except ValueError:
        raise refusal from None
    if url.scheme not in ("http", "https") or not url.hostname:
        raise refusal

    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    usual_port = 443 if url.scheme == "https" else 80
    return url.scheme, f"{host}:{usual_port if port is None else port}"


def _bearer(token: str | None) -> tuple[tuple[str, str], ...]:
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token must be one line of printable characters")
    return (("authorization", f"Bearer {token}"),) if token else ()


def _authorities(ca_file: str | os.PathLike[str] | None) -> bytes | None:
    """The file's certificates, or else the system's. With None, gRPC uses the list that it comes with."""
    file = ca_file or ssl.get_default_verify_paths().cafile
    if not file:
        return None
    try:
        pem = Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the CA file: {error}") from None
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise InputError(f"{file} holds no PEM certificate. Give the certificate of the server's authority.")
    return pem
