"""A Schema Registry's REST calls, enough for confluent-kafka's serializers to register and for us to fetch.

tests/connect/apicurio.py runs the same messages through a real registry.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Registry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.asked = [], {}, []
        self.authorization = None
        self.answer = None
        """A status and a body to give to every request."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        """Returns its id and its version."""
        schema = {key: schema[key] for key in ("schema", "schemaType", "references") if schema.get(key)}
        versions = self.subjects.setdefault(subject, [])
        for known in (self.schemas, versions):
            known += [schema] * (schema not in known)
        return self.schemas.index(schema) + 1, versions.index(schema) + 1

    def framed(self, kind, text):
        """The start of a message that is written by this schema."""
        schema_id, _ = self.register("any", {"schema": text, "schemaType": kind})
        return b"\0" + schema_id.to_bytes(4, "big")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, words = self.server, self._words()
        registry.asked.append(self.path)
        if registry.answer:
            return self._send(*registry.answer)
        if self.headers["Authorization"] != registry.authorization:
            return self._send(401, {"error_code": 401})
        match words:
            case ["schemas", "ids", number] if 0 < int(number) <= len(registry.schemas):
                return self._send(200, registry.schemas[int(number) - 1])
            case ["schemas", "ids", _]:
                return self._send(404, {"error_code": 40403, "message": "Schema not found"})
            case ["subjects", subject, "versions", number]:
                return self._registered(subject, registry.subjects[subject][int(number) - 1])
        return self._send(404, {"error_code": 404, "message": "HTTP 404 Not Found"})

    def do_POST(self):
        self._registered(self._words()[1], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _registered(self, subject, schema):
        schema_id, version = self.server.register(subject, schema)
        self._send(200, schema | {"id": schema_id, "subject": subject, "version": version})

    def _words(self):
        return [unquote(word) for word in urlsplit(self.path).path.strip("/").split("/")]

    def _send(self, status, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
