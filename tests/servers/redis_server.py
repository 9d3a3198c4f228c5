import os

import redis

from tests.servers.process import Process, free_port, program, until


class RedisServer(Process):
    """REDIS_SERVER names another build to test against, such as Redis 8 or Valkey."""

    def __init__(self, folder, *options, first=(), cluster=False):
        self.port, self.bus_port = free_port(), free_port()
        options += ("--cluster-enabled", "yes", "--cluster-port", self.bus_port) if cluster else ()
        binary = os.environ.get("REDIS_SERVER") or program("redis-server")
        super().__init__([binary, *first, "--port", self.port, "--bind", "127.0.0.1", "--save", "", *options], folder)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=20)

    def start(self):
        super().start()
        until(self.client.ping, 20, 0.02)
        return self
