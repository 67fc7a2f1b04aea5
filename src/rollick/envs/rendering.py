"""Images of an environment, with or without a screen."""

import ctypes.util
import os
import sys
from typing import Any

import gymnasium
import numpy as np

from rollick.errors import UsageError


def choose_mode(maker: Any) -> str:
    """The render mode to ask a class, factory or environment for: an image, unless it only has text."""
    metadata = getattr(maker, "metadata", None)
    modes = metadata.get("render_modes") or () if isinstance(metadata, dict) else ()
    return "ansi" if "ansi" in modes and "rgb_array" not in modes else "rgb_array"


def tick_rate(env: Any, frame_skip: int | None = None) -> float | None:
    """Steps per second, from the frame rate that an environment declares."""
    metadata = getattr(env, "metadata", None)
    rate = metadata.get("render_fps") if isinstance(metadata, dict) else None
    return rate / (frame_skip or 1) if isinstance(rate, int | float) and rate > 0 else None


def prepare_without_screen() -> None:
    """Point pygame and MuJoCo at renderers that need no display, if there is none. Call it before importing them."""
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        return
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    for library, backend in (("OSMesa", "osmesa"), ("EGL", "egl")):
        if ctypes.util.find_library(library):
            os.environ.setdefault("MUJOCO_GL", backend)
            return


def draw(env: Any, name: str, world: int | None = None) -> np.ndarray | str:
    """An RGB image of bytes, or text. `world` picks one of a vector environment's."""
    try:
        frame = env.render()
    except NotImplementedError:
        frame = None
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UsageError(f"{name} cannot be drawn: {' '.join(str(error).split())}") from error
    if world is not None and frame is not None:
        frame = frame[world]
    if isinstance(frame, str):
        return frame
    picture = np.asarray(frame)
    if picture.ndim == 2:
        picture = picture[..., None]
    if picture.ndim != 3 or picture.shape[-1] not in (1, 3, 4):
        raise UsageError(f"{name} cannot be drawn. Its `render` must return an RGB array for render_mode='rgb_array'.")
    if picture.dtype.kind in "fb" and picture.max() <= 1:
        picture = np.rint(picture * 255)
    return np.broadcast_to(picture[..., :3].clip(0, 255), (*picture.shape[:2], 3)).astype(np.uint8)
