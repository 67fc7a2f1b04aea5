"""Starting or joining a Ray cluster."""

import ipaddress
import logging
import math
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rollick.config.config import Config
from rollick.cores import count_cores
from rollick.errors import RollickError, UsageError, require

_SECONDS_TO_ANSWER = 4
# Ray's servers speak HTTP/2, so they answer its greeting with a frame of settings (RFC 9113, section 3.4).
_SETTINGS_FRAME = b"\x04"
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS_FRAME + bytes(5)


@contextmanager
def connected(config: Config, cores: float) -> Iterator[None]:
    """Inside, this process is connected to the run's cluster. A local one gets at least this many cores.

    A connection that is open already is used as it is, and left open.
    """
    run = config.run
    address = run.ray or "local"
    if config.untrusted_source and (address != "local" or run.ray_runtime_env):
        raise UsageError(f"{config.untrusted_source} names a cluster, or code for one. If you trust it, pass --trust.")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        _keep_private()
    elif address != "auto":
        _require_answer(address)
    with ExitStack() as stack:
        ray = require("ray", extra="cluster", purpose="Running on a cluster")
        stack.callback(ray.shutdown)
        options: dict[str, Any] = {"logging_level": logging.ERROR, "runtime_env": dict(run.ray_runtime_env)}
        try:
            if address == "local":
                _start_here(ray, stack.enter_context(tempfile.TemporaryDirectory()), cores, options)
            else:
                ray.init(address, **options)
        except (ConnectionError, RuntimeError, ValueError, TypeError, ray.exceptions.RayError) as error:
            raise RollickError(f"Cannot use the Ray cluster {address!r}: {' '.join(str(error).split())}") from error
        yield


def _keep_private() -> None:
    """Keep a local cluster on loopback, and closed to the machine's other users. The variables stay set."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if "RAY_AUTH_MODE" not in os.environ:
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    if (ray := sys.modules.get("ray")) is None:
        return
    # Ray read the variables when it was imported, and has no public way to read them again.
    with suppress(AttributeError):
        ray._raylet.Config.initialize("")
        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    if not ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback:
        raise UsageError(
            f"Ray {ray.__version__} is imported already, and would listen beyond this machine. "
            "Import it only after Rollick has started it, or call ray.init yourself."
        )


def _start_here(ray: Any, scratch: str, cores: float, options: dict[str, Any]) -> None:
    # Ray asks the metadata addresses of three clouds where it is running, unless its home folder has this file.
    Path(scratch, "ray_bootstrap_config.yaml").touch()
    runtime = options["runtime_env"]
    home = "USERPROFILE" if sys.platform == "win32" else "HOME"
    runtime["env_vars"] = {home: str(Path.home())} | runtime.get("env_vars", {})
    with environment({home: scratch, "PYTHONUSERBASE": site.getuserbase()}):
        ray.init("local", include_dashboard=False, num_cpus=max(count_cores(), math.ceil(cores)), **options)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Inside, these environment variables are set."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _require_answer(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise UsageError(f"ray must be local, auto, or the HOST:PORT that `ray start --head` printed, not {address!r}.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_ANSWER) as line:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            line.sendall(_HTTP2_GREETING)
            if line.recv(9)[3:4] != _SETTINGS_FRAME:
                raise OSError("something else answers on that port")
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"Cannot reach a Ray cluster at {address}: {getattr(error, 'strerror', None) or error}. "
            "Start one there with `ray start --head`, or use ray=local."
        ) from error
