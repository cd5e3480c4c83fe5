"""The client."""

import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

from wavesmith import v1
from wavesmith._connection import Connection, Tls
from wavesmith._errors import Error, from_message
from wavesmith._messages import checked, damaged, is_spirv, shader_digest

_BATCH_SIZE = 256
"""Queries in one call, well under any server's limit."""

Found = v1.CompileResponse | Error | None


class Client:
    """Connects on first use, and again when the connection is lost. Threads may share it.

    `server` is HOST:PORT, https://HOST:PORT or unix:PATH. It, `token` and `tls` default to the
    variables WAVESMITH_SERVER, WAVESMITH_TOKEN and WAVESMITH_TLS_CA, _CERT and _KEY. `timeout` is
    in seconds, for one call with all of its retries.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        timeout: float = 300,
        retries: int = 6,
    ) -> None:
        server = server or os.environ.get("WAVESMITH_SERVER") or "127.0.0.1:7878"
        token = os.environ.get("WAVESMITH_TOKEN", "") if token is None else token
        self._connection = Connection(server.strip(), token.strip(), tls, retries)
        self._timeout = timeout

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def capabilities(self) -> v1.GetCapabilitiesResponse:
        """The server's versions, GPUs, back ends and limits."""
        message, read = v1.GetCapabilitiesRequest(), v1.GetCapabilitiesResponse.FromString
        return self._connection.call("GetCapabilities", message, read, self._deadline())

    def compile(self, request: v1.CompileRequest) -> v1.CompileResponse:
        """Asks by digest first, so that a hit uploads no source. Raises `Error`."""
        deadline, query = self._deadline(), self.query_for(request)
        found = None if request.bypass_cache else self._lookup([query], deadline)[0]
        if isinstance(found, Error):
            raise found
        return self._upload(request, query, deadline) if found is None else found

    def compile_batch(
        self, requests: Iterable[v1.CompileRequest], *, jobs: int = 32
    ) -> list[v1.CompileResponse | Error]:
        """Looks all up together, then uploads `jobs` misses at a time. Results are in order."""
        requests = list(requests)
        queries = [self.query_for(request) for request in requests]

        def upload(index: int) -> v1.CompileResponse | Error:
            try:
                return self._upload(requests[index], queries[index], self._deadline())
            except Error as error:
                return error

        results = {
            index: found
            for index, found in enumerate(self.lookup(queries))
            if found is not None and not requests[index].bypass_cache
        }
        # Handing a hit to a thread would cost more than its lookup.
        if misses := [index for index in range(len(requests)) if index not in results]:
            with ThreadPoolExecutor(jobs) as pool:
                results.update(zip(misses, pool.map(upload, misses), strict=True))
        return [results[index] for index in range(len(requests))]

    def lookup(self, queries: Sequence[v1.Query]) -> list[Found]:
        """One result for each query, with `None` for a miss. Nothing is compiled."""
        return self._lookup(queries, self._deadline())

    def query_for(self, request: v1.CompileRequest) -> v1.Query:
        """The query that finds a request's code without sending its source."""
        options = v1.Options()
        options.CopyFrom(request.options)
        gpu = options.gpu.strip().lower()
        options.gpu = gpu if gpu.startswith("gfx") else self._llvm_names.get(gpu, gpu)
        return v1.Query(
            shader_digest=shader_digest(request.source, options),
            layout=request.layout if request.HasField("layout") else None,
            backend=request.backend,
            spirv=is_spirv(request.source),
        )

    @cached_property
    def _llvm_names(self) -> dict[str, str]:
        return {alias: gpu.name for gpu in self.capabilities().gpus for alias in gpu.aliases}

    def _deadline(self) -> float:
        return time.monotonic() + self._timeout

    def _upload(
        self, request: v1.CompileRequest, query: v1.Query, deadline: float
    ) -> v1.CompileResponse:
        message, digest = v1.CompileRequest(), query.shader_digest
        message.CopyFrom(request)
        message.shader_digest = digest

        def read(reply: bytes) -> v1.CompileResponse:
            return checked(v1.CompileResponse.FromString(reply), digest)

        return self._connection.call("Compile", message, read, deadline, digest)

    def _lookup(self, queries: Sequence[v1.Query], deadline: float) -> list[Found]:
        found: list[Found] = []
        size = _BATCH_SIZE
        # A server may answer only the first queries, to bound its reply.
        while batch := queries[len(found) : len(found) + size]:
            message, read = v1.LookupRequest(queries=batch), partial(_read_answers, batch)
            try:
                found += self._connection.call(
                    "Lookup", message, read, deadline, batch[0].shader_digest
                )
            except Error as error:
                # Layouts that are fine alone may be too much together.
                if error.cause != "too_large" or len(batch) == 1:
                    raise
                size = len(batch) // 2
        return found


def _read_answers(queries: Sequence[v1.Query], reply: bytes) -> list[Found]:
    answers = v1.LookupResponse.FromString(reply).answers
    if not 0 < len(answers) <= len(queries):
        raise damaged("it has the wrong number of answers")

    def read(answer: v1.Answer, query: v1.Query) -> Found:
        if answer.HasField("response"):
            return checked(answer.response, query.shader_digest)
        return from_message(answer.error) if answer.HasField("error") else None

    return list(map(read, answers, queries))
