import redis

from tests.servers.process import Process, free_port, program, until


class RedisServer(Process):
    def __init__(self, folder, *options, binary=None):
        self.port = free_port()
        command = [
            binary or program("redis-server"),
            "--port",
            self.port,
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            *options,
        ]
        super().__init__(command, folder)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=20)

    def start(self):
        super().start()
        until(self.client.ping, 20, 0.02)
        return self
