"""A model hub on loopback, with just the routes that huggingface_hub downloads through."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote


class FakeHub(ThreadingHTTPServer):
    """Has one repository, under any name. `refusal` is a status and error code for every reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.requests, self.refusal = {}, [], None
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def push(self, folder):
        """Move `main` to a new commit with this folder's files."""
        self.main = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        files = (file for file in folder.rglob("*") if file.is_file())
        self.commits[self.main] = {str(f.relative_to(folder)): f.read_bytes() for f in files}
        return self.main


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(self.path.partition("?")[0])
        hub.requests.append(path)
        found = re.search(r"/(revision|tree|resolve)/(\w+)/?(.*)", path)
        if hub.refusal or not found:
            status, code = hub.refusal or (404, "EntryNotFound")
            return self._send(status, b"{}", {"X-Error-Code": code})
        route, revision, name = found.groups()
        commit = hub.main if revision == "main" else revision
        files = hub.commits[commit]
        if route == "resolve":
            headers = {"ETag": hashlib.sha1(files[name]).hexdigest(), "X-Repo-Commit": commit}
            return self._send(200, files[name], headers)
        tree = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        reply = tree if route == "tree" else {"id": "org/model", "sha": commit}
        return self._send(200, json.dumps(reply).encode(), {})

    do_HEAD = do_GET

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
