"""A minimal HTTP client. httpx would take a good part of the cores under test."""

import asyncio
import json
import re
from contextlib import asynccontextmanager


@asynccontextmanager
async def connect(port, key=None):
    """Yields `post(route, body)`, which returns the status. The connection is kept alive."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = "Host: localhost\r\nAccept: */*\r\nContent-Type: application/json\r\n"
    headers += f"Authorization: Bearer {key}\r\n" if key else ""

    async def post(route, body):
        content = json.dumps(body).encode()
        head = f"POST /v1/{route} HTTP/1.1\r\n{headers}Content-Length: {len(content)}\r\n\r\n"
        writer.write(head.encode() + content)
        reply = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
        return int(reply[9:12])

    try:
        yield post
    finally:
        writer.close()
