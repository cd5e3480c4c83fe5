"""The one exception, and how it is read from the wire."""

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from wavesmith import v1

API_VERSION_HEADER = "wavesmith-api"

_CAUSES_OF_BARE_CODES = {
    grpc.StatusCode.DEADLINE_EXCEEDED: "timeout",
    grpc.StatusCode.OUT_OF_RANGE: "too_large",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "too_large",
    grpc.StatusCode.PERMISSION_DENIED: "denied",
    grpc.StatusCode.UNAUTHENTICATED: "denied",
}


class Error(Exception):
    """A failed call or shader.

    `cause` is "invalid", "unsupported", "too_large", "timeout", "unavailable", "denied" or
    "internal", which also stands for any cause newer than this client. `line` and `column` are the
    place in IR text, counted from 1, or 0.
    """

    def __init__(self, cause: str, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(cause, message, line, column)
        self.cause, self.message, self.line, self.column = cause, message, line, column

    def __str__(self) -> str:
        return _place(self.line, self.column) + self.message


def _place(line: int, column: int) -> str:
    return f"line {line}, column {column}: " if line else ""


def _cause_named(name: str) -> str:
    is_known = name in v1.Cause.DESCRIPTOR.values_by_name and name != "CAUSE_UNSPECIFIED"
    return name.removeprefix("CAUSE_").lower() if is_known else "internal"


def from_message(error: v1.Error) -> Error:
    value = v1.Cause.DESCRIPTOR.values_by_number.get(error.cause)
    return Error(_cause_named(value.name if value else ""), error.message, error.line, error.column)


def from_call(failure: grpc.RpcError, address: str) -> tuple[Error, float]:
    """Returns the error, and the seconds that the server asks a client to wait."""
    # The stubs do not know that the entries are pairs.
    trailers: dict[str, str | bytes] = dict(failure.trailing_metadata() or ())  # type: ignore[arg-type]
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    try:
        for detail in status_pb2.Status.FromString(
            trailers.get("grpc-status-details-bin", b"")
        ).details:
            _ = detail.Unpack(info) or detail.Unpack(retry)
    except DecodeError:
        info.Clear()
    message = failure.details() or ""
    if info.domain == "wavesmith":
        place = (info.metadata.get(key, "") for key in ("line", "column"))
        line, column = (int(number) if number.isdecimal() else 0 for number in place)
        message = message.removeprefix(_place(line, column))
        error = Error(_cause_named(f"CAUSE_{info.reason}"), message, line, column)
        return error, retry.retry_delay.ToTimedelta().total_seconds()
    # It comes from the transport, a proxy or another kind of server.
    if failure.code() == grpc.StatusCode.UNIMPLEMENTED:
        theirs = str(trailers.get(API_VERSION_HEADER, "none"))
        both = f"this client speaks Wavesmith API {v1.API_VERSION}, and {address} speaks {theirs}"
        return Error("unsupported", both), 0
    cause = _CAUSES_OF_BARE_CODES.get(failure.code(), "unavailable")
    return Error(cause, f"{address}: {message}"), 0
