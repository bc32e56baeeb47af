"""A refusal, in the shape that OpenAI's clients read."""

_TYPES = {401: "authentication_error", 429: "rate_limit_error", **dict.fromkeys((500, 502, 503), "server_error")}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "invalid_request_error")
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}
