"""Answers that are encoded as they are. FastAPI would first validate them, which costs more than working them out."""

from typing import Any

import msgspec
from fastapi import Response


class FastJSONResponse(Response):
    """JSON by msgspec. The route's `response_model` still describes it in the OpenAPI document."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)
