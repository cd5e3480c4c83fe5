"""The programs, servers and drivers that the sections measure. Everything stays on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
WAVESMITH, BENCH = TARGET / "release/wavesmith", TARGET / "release/wavesmith-bench"
KEPT = TARGET / "benchmark"
"""What outlasts a run: the clients that `scripts/benchmark` installs, drivers and shaders."""
DRIVERS = Path(os.environ.setdefault("WAVESMITH_DRIVERS_DIR", str(KEPT / "drivers")))
GPU = "gfx1030"
TRANSPORTS = ("Unix socket", "TCP", "TLS")
IN_PROCESS = "in process"

_SCRATCH = tempfile.TemporaryDirectory(prefix="wavesmith-benchmark-")
_OPEN_TO_ALL = "clients = [{ anonymous = true, rights = ['lookup', 'compile', 'administer'] }]"

Word = str | Path
Line = dict[str, Any]


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def run(
    *command: Word, env: Mapping[str, str] | None = None, may_fail: bool = False
) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode and not may_fail:
        sys.exit(f"{' '.join(map(str, command[:8]))} failed:\n{done.stderr}")
    return done


def timed(*command: Word, env: Mapping[str, str] | None = None) -> tuple[float, str]:
    """The microseconds of a whole process, and its output."""
    started = time.perf_counter()
    output = run(*command, env=env).stdout
    return (time.perf_counter() - started) * 1e6, output


def json_lines(output: str) -> list[Line]:
    return [json.loads(line) for line in output.splitlines()]


def corpus() -> Path:
    return Path(os.environ["WAVESMITH_CORPUS"])


def need_newest_mesa() -> None:
    if all(path.stem == "with-llvm" for path in DRIVERS.glob("*.toml")):
        run(WAVESMITH, "driver", "add")


def mesa_with_llvm() -> list[Word]:
    """The options that choose a RADV which can still compile with LLVM."""
    if not (DRIVERS / "with-llvm.toml").exists():
        run(WAVESMITH, "driver", "add", "--suite=trixie", "--name=with-llvm", "--gpu=navi21")
    return ["--driver", "with-llvm"]


@cache
def _certificates() -> Path:
    folder = new_folder() / "secrets"
    run(ROOT / "deploy/make-secrets", folder)
    return folder / "node"


@dataclass
class Service:
    """How a command or a library reaches a service."""

    options: list[Word]
    env: dict[str, str] = field(default_factory=dict)


@contextmanager
def service(transport: str, settings: str = "", disk: Path | None = None) -> Iterator[Service]:
    """`settings` are lines of TOML with dotted keys. The disk cache is new unless one is given."""
    folder, env = new_folder(), {}
    if transport == "TLS":
        keys = _certificates()
        settings += f"\ntls = {{ certificate = '{keys}/node.crt', key = '{keys}/node.key' }}"
        env["WAVESMITH_TLS_CA"] = f"{keys}/farm-ca.crt"
    (folder / "config.toml").write_text(f"{_OPEN_TO_ALL}\n{settings}")
    own: list[Word] = ["--config", folder / "config.toml", "--cache-dir", disk or folder / "cache"]
    if transport == IN_PROCESS:
        yield Service(own)
        return
    listen = f"unix:{folder}/socket" if transport == TRANSPORTS[0] else "127.0.0.1:0"
    command = [WAVESMITH, "serve", *own, "--listen", listen, "--metrics-listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr or []:
                if not line.startswith("{"):
                    sys.exit(line)
                if (event := json.loads(line)).get("message") == "listening":
                    address = event["address"]
                    break
            yield Service(["--server", address], env | {"WAVESMITH_SERVER": address})
        finally:
            process.terminate()


def tier_settings(tier: str, store: str) -> str:
    """Settings under which every hit comes from one tier."""
    return {
        "memory": "",
        "disk": "cache.memory_size = 0",
        "shared": f"cache.memory_size = 0\ncache.disk_size = 0\n{store}",
    }[tier]


@contextmanager
def shared_store() -> Iterator[str]:
    """Runs MinIO, and yields the settings that name it."""
    folder, key = new_folder(), secrets.token_hex(20)
    (folder / "shaders").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY=key)
    os.environ["AWS_ENDPOINT"] = f"http://{address}"
    env = os.environ | {"MINIO_ROOT_USER": "benchmark", "MINIO_ROOT_PASSWORD": key}
    env |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    command: list[Word] = ["minio", "server", "--quiet", "--address", address, folder]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(address):
                if process.poll() is not None:
                    sys.exit("MinIO did not start")
                time.sleep(0.05)
            yield f"shared = {{ bucket = 'shaders', endpoint = 'http://{address}' }}"
        finally:
            process.terminate()


def time_store_reads(disk: Path) -> float:
    """The median microseconds to fetch one of a disk cache's entries, on an open connection."""
    entries = disk.glob("v*/*/*")
    bucket = f"{os.environ['AWS_ENDPOINT']}/shaders"
    urls = [f"{bucket}/{entry.parent.parent.name}/{entry.name}" for entry in entries]
    user = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"
    signed = ("--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user)
    curl = ("curl", "--silent", "--fail", "--fail-early", "--noproxy", "*", *signed)
    discard = [word for url in urls for word in (url, "--output", os.devnull)]
    seconds = run(*curl, "--write-out", "%{time_total}\n", *discard).stdout.split()
    return median(map(float, seconds)) * 1e6


def _is_ready(store: str) -> bool:
    with suppress(OSError):
        connection = HTTPConnection(store, timeout=5)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False
