"""A stand-in for Confluent's Schema Registry, with the two calls that producers and consumers need."""

import json

from tests.servers.stand_in import JsonHandler, StandIn


class Registry(StandIn):
    def __init__(self):
        super().__init__(Handler)
        self.schemas, self.outage = [], None


class Handler(JsonHandler):
    def do_POST(self):
        self.server.schemas.append(json.loads(self.body()))
        self.answer(200, {"id": len(self.server.schemas), "version": 1} | self.server.schemas[-1])

    def do_GET(self):
        number = self.path.partition("?")[0].removeprefix("/schemas/ids/")
        if self.server.outage:
            self.answer(*self.server.outage)
        elif number.isdigit() and 0 < int(number) <= len(self.server.schemas):
            self.answer(200, self.server.schemas[int(number) - 1])
        else:
            self.answer(404, {"error_code": 40403 if number.isdigit() else 404, "message": "not found"})
