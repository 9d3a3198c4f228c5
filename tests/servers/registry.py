"""A stand-in for Confluent's Schema Registry, with the two calls that producers and consumers need."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.outage = [], None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.schemas.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(200, {"id": len(self.server.schemas), "version": 1} | self.server.schemas[-1])

    def do_GET(self):
        number = self.path.partition("?")[0].removeprefix("/schemas/ids/")
        if self.server.outage:
            self.answer(*self.server.outage)
        elif number.isdigit() and 0 < int(number) <= len(self.server.schemas):
            self.answer(200, self.server.schemas[int(number) - 1])
        else:
            self.answer(404, {"error_code": 40403 if number.isdigit() else 404, "message": "not found"})

    def answer(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
