import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.servers.process import ROOT, Process, free_port, program


class Alertmanager(Process):
    """With the shipped routes and templates, and waits cut to a second. Each receiver has Slack and a webhook."""

    def __init__(self, folder):
        self.port, self.received = free_port(), []
        name = "prometheus-alertmanager" if shutil.which("prometheus-alertmanager") else "alertmanager"
        flags = ["--config.file=config.yaml", f"--web.listen-address=127.0.0.1:{self.port}", "--storage.path=data"]
        super().__init__([program(name), *flags, "--cluster.listen-address="], folder)
        self._receiver = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self.received))
        threading.Thread(target=self._receiver.serve_forever, daemon=True).start()

        config = yaml.safe_load((ROOT / "deploy/alertmanager.yaml").read_text())
        for route in (config["route"], *config["route"]["routes"]):
            route |= {"group_wait": "1s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            url = f"http://127.0.0.1:{self._receiver.server_port}/{receiver['name']}"
            receiver["slack_configs"] = [{"api_url": f"{url}/slack", "channel": "#ads"}]
            receiver["webhook_configs"] = [{"url": f"{url}/webhook"}]
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
        shutil.copy(ROOT / "deploy/alertmanager.tmpl", self.folder)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        self._receiver.shutdown()
        self._receiver.server_close()

    def messages(self, path):
        return [body for own_path, body in self.received if own_path == path]


def _handler(received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

        def log_message(self, *parts):
            pass

    return Handler
