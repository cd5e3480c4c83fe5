"""The Python client of the Wavesmith shader compile service.

with wavesmith.Client("127.0.0.1:7878") as client:
    reply = client.compile(wavesmith.request(Path("shader.bc").read_bytes(), "navi21"))
    Path("shader.elf").write_bytes(reply.code.elf)
"""

from wavesmith import v1
from wavesmith._client import Client
from wavesmith._connection import Tls
from wavesmith._errors import Error
from wavesmith._messages import origin_name, request, shader_digest

__all__ = ["Client", "Error", "Tls", "origin_name", "request", "shader_digest", "v1"]
