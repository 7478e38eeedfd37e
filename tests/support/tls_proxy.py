"""Terminates mutual TLS in front of a plaintext gRPC server. Both ports are on loopback.

Usage: `python tls_proxy.py PORT BACKEND_PORT`, beside ca.pem, server.pem and server.key.
"""

import asyncio
import ssl
import sys
from contextlib import closing, suppress

CHUNK_SIZE_BYTES = 1 << 16


async def copy_stream(reader, writer):
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(CHUNK_SIZE_BYTES):
            writer.write(chunk)
            await writer.drain()


async def serve_connections(port, backend_port):
    async def forward_connection(reader, writer):
        backend_reader, backend_writer = await asyncio.open_connection("127.0.0.1", backend_port)
        await asyncio.gather(
            copy_stream(reader, backend_writer), copy_stream(backend_reader, writer)
        )

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    context.load_cert_chain("server.pem", "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    server = await asyncio.start_server(forward_connection, "127.0.0.1", port, ssl=context)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve_connections(*map(int, sys.argv[1:])))
