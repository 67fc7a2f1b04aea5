"""Serves the page and its game, to this machine only."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from typing import Any

import numpy as np

from rollick.errors import RollickError, UsageError
from rollick.loading.run import PathLike
from rollick.runs import Which
from rollick.tools.moves import open_game
from rollick.tools.sources import open_source
from rollick.tools.web.game import WebGame

_HOST = "127.0.0.1"
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_LONGEST_REQUEST = 1024  # bytes


class GameServer(ThreadingHTTPServer):
    """A browser opens connections that it may never use, so each has a thread. They take turns with the game."""

    def __init__(self, game: WebGame, port: int) -> None:
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another, or none.") from error
        self.game, self.lock = game, threading.Lock()
        self.url = f"http://{_HOST}:{self.server_port}/"

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        game, error = self.game, None
        with self.lock:
            try:
                match request:
                    case {"move": int(index)}:
                        game.move(index)
                    case {"strength": int(strength)}:
                        game.set_strength(strength)
                    case {"do": "reply" | "undo" | "swap" | "restart" as name}:
                        getattr(game, name)()
            except RollickError as problem:
                error = str(problem)
            return game.view() | {"error": error}


class _Handler(BaseHTTPRequestHandler):
    server: GameServer
    timeout = 60

    def do_GET(self) -> None:
        if not self._is_addressed_here() or self.path not in _FILES:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        name, kind = _FILES[self.path]
        self._send(resources.files(__package__).joinpath(name).read_bytes(), kind)

    def do_POST(self) -> None:
        # A page of another site cannot send JSON without asking first, and is never told that it may.
        if (
            not self._is_addressed_here()
            or self.path != "/game"
            or self.headers.get_content_type() != "application/json"
        ):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        try:
            length = int(self.headers.get("Content-Length", ""))
            request = dict(json.loads(self.rfile.read(min(max(length, 0), _LONGEST_REQUEST))))
        except (TypeError, ValueError, RecursionError):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        self._send(json.dumps(self.server.answer(request)).encode(), "application/json")

    def log_message(self, format: str, *arguments: Any) -> None:
        """The terminal stays quiet."""

    def _is_addressed_here(self) -> bool:
        """Another site can point a name of its own at this machine. A tunnel may change the port."""
        return self.headers.get("Host", "").partition(":")[0] in (_HOST, "localhost")

    def _send(self, content: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("Cache-Control", "no-store")
        with suppress(ConnectionError):  # the page was closed while the agent thought
            self.end_headers()
            self.wfile.write(content)


@contextmanager
def open_server(
    run: PathLike,
    *,
    port: int = 0,
    seat: str | None = None,
    strength: int = 0,
    seed: int = 0,
    checkpoint: Which | None = None,
    trust: bool = False,
) -> Iterator[GameServer]:
    """A server that listens, and answers from when `serve_forever` is called. Port 0 is any that is free."""
    config, policies = open_source(run, checkpoint, trust, {"workers": 0, "restarts": 0})
    with (
        closing(open_game(config, seed, frames=str | np.ndarray)) as worlds,
        GameServer(WebGame(config, policies, worlds, seat, seed, strength), port) as server,
    ):
        yield server
