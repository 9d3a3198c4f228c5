"""Stands between workers and Redis on loopback, to lose or delay a script's reply or the script itself."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, target_port):
        self.target_port = target_port
        """Changing it moves new connections only."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self.faults = []
        """Each strikes one call that carries counts: "lost reply", "late reply" or "late request"."""

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *failure):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        struck = []
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._reply, args=(server, client, struck), daemon=True).start()
            while data := client.recv(1 << 20):
                if self.faults and b"EVALSHA" in data[:40] and b"\xa3ids" in data:
                    struck.append(self.faults.pop())
                    time.sleep(6 * (struck[-1] == "late request"))
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _reply(self, server, client, struck):
        with suppress(OSError):
            while (data := server.recv(1 << 20)) and "lost reply" not in struck:
                time.sleep(6 * ("late reply" in struck))
                client.sendall(data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
