"""Times calls through the Python client, as `wavesmith-bench calls` does for Rust."""

import sys
import time
from pathlib import Path

import wavesmith
from wavesmith import v1


def request(job: str, number: int, file: str) -> v1.CompileRequest:
    source = Path(file).read_bytes()
    if job != "patch":
        return wavesmith.request(source, "gfx1030", backend=job)
    kind = "DESCRIPTOR_KIND_STORAGE_BUFFER"
    bindings = [v1.Binding(binding=i, kind=kind, offset=16 * (number + i)) for i in range(8)]
    layout = v1.Layout(sets=[v1.DescriptorSet(bindings=bindings)])
    return wavesmith.request(source, "gfx1030", layout=layout, relocatable=True)


def main(job: str, batch: int, files: list[str]) -> None:
    requests = [request(job, number, file) for number, file in enumerate(files)]
    with wavesmith.Client() as client:
        for first in range(0, len(requests), batch):
            some, started = requests[first : first + batch], time.perf_counter()
            replies = client.compile_batch(some) if batch > 1 else [client.compile(some[0])]
            share = (time.perf_counter() - started) * 1e6 / len(some)
            for reply in replies:
                if isinstance(reply, wavesmith.Error):
                    raise reply
                print(wavesmith.origin_name(reply), share)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
