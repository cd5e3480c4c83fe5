"""A channel to one server, and calls that are repeated while it is unavailable."""

import ipaddress
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import grpc
from google.protobuf.message import DecodeError, Message

from wavesmith import v1
from wavesmith._errors import API_VERSION_HEADER, Error, from_call
from wavesmith._messages import damaged

_SERVICE = "wavesmith.v1.CompileService"
_METHODS = ("Compile", "GetCapabilities", "Lookup")
_MAX_MESSAGE_BYTES = 256 << 20
_SHORTEST_DELAY, _LONGEST_DELAY = 0.02, 2.0

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Tls:
    """Files in PEM format. Without an `authority`, gRPC's own roots are trusted."""

    authority: str | Path | None = None
    certificate: str | Path | None = None
    key: str | Path | None = None


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if bool(tls.certificate) != bool(tls.key):
        raise Error("invalid", "give both a TLS certificate and its key, or neither")
    try:
        files = (tls.authority, tls.key, tls.certificate)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))
    except OSError as error:
        raise Error("invalid", str(error)) from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _open_channel(server: str, tls: Tls | None, has_token: bool) -> grpc.Channel:
    options: list[tuple[str, int | str]] = [
        ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
        # gRPC's own pauses between connections would outlast our retries.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.enable_http_proxy", 0),
    ]
    if server.startswith("unix:") and (path := server[5:].removeprefix("//")):
        if tls:
            raise Error("invalid", "a Unix socket takes no TLS")
        # Otherwise the authority is the socket's path, which HTTP/2 servers refuse.
        options.append(("grpc.default_authority", "localhost"))
        return grpc.insecure_channel(f"unix:{quote(os.path.abspath(path))}", options)

    host, _, port = server.removeprefix("https://").removeprefix("http://").rpartition(":")
    port = port.rstrip("/")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise Error("invalid", f"{server!r} is neither HOST:PORT nor unix:PATH")
    files = [os.environ.get(f"WAVESMITH_TLS_{name}") for name in ("CA", "CERT", "KEY")]
    if tls or any(files) or server.startswith("https://"):
        return grpc.secure_channel(f"{host}:{port}", _credentials(tls or Tls(*files)), options)
    if has_token and not _is_loopback(host):
        raise Error(
            "invalid", f"a token would cross the network in clear; use https://{host}:{port}"
        )
    return grpc.insecure_channel(f"{host}:{port}", options)


class Connection:
    def __init__(self, server: str, token: str, tls: Tls | None, retries: int) -> None:
        if not (token.isascii() and token.isprintable()):
            raise Error("invalid", "a token must be one line of ASCII")
        self._server, self._retries = server, retries
        self._headers = [(API_VERSION_HEADER, v1.API_VERSION)]
        if token:
            self._headers.append(("authorization", f"Bearer {token}"))
        self._channel = _open_channel(server, tls, bool(token))
        self._methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            method: self._channel.unary_unary(f"/{_SERVICE}/{method}") for method in _METHODS
        }

    def close(self) -> None:
        self._channel.close()

    def call(
        self,
        method: str,
        message: Message,
        read: Callable[[bytes], _Result],
        deadline: float,
        shader_digest: bytes = b"",
    ) -> _Result:
        """`read` checks the reply, and a damaged one is asked for again."""
        send = self._methods[method]
        routing = [("wavesmith-shader", shader_digest.hex())] if shader_digest else []
        body, headers = message.SerializeToString(), (*self._headers, *routing)
        retries_left, delay = self._retries, _SHORTEST_DELAY
        while True:
            try:
                return read(send(body, timeout=deadline - time.monotonic(), metadata=headers))
            except grpc.RpcError as failure:
                error, asked_delay = from_call(failure, self._server)
            except DecodeError:
                error, asked_delay = damaged("it is no protobuf message"), 0
            except Error as refusal:
                error, asked_delay = refusal, 0
            # The random part keeps clients that failed together from coming back together.
            pause = max(delay, asked_delay) * random.uniform(1, 1.5)
            is_too_late = time.monotonic() + pause >= deadline
            if error.cause != "unavailable" or retries_left <= 0 or is_too_late:
                raise error
            time.sleep(pause)
            retries_left, delay = retries_left - 1, min(delay * 2, _LONGEST_DELAY)
