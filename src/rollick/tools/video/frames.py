"""Frames to and from video files and a window, one at a time, so that memory does not grow with their number."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from rollick.errors import StorageError, UsageError, require
from rollick.runs import atomic_write
from rollick.text import suffix_of

_FASTEST_GIF = 50  # frames a second; browsers slow down any that is faster

#: Takes one RGB frame of bytes, [height, width, 3]. All frames have the same size.
Sink = Callable[[np.ndarray], None]


class WindowClosed(Exception):
    """The viewer has seen enough."""


def has_screen() -> bool:
    if os.environ.get("SDL_VIDEODRIVER") in ("dummy", "offscreen"):
        return False
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def find_ffmpeg() -> str:
    try:
        return str(require("imageio_ffmpeg", extra="media", purpose="Video").get_ffmpeg_exe())
    except RuntimeError as error:
        raise UsageError("Video needs FFmpeg. Install it, or give its path in IMAGEIO_FFMPEG_EXE.") from error


@contextmanager
def video_file(path: str | os.PathLike[str], rate: float) -> Iterator[Sink]:
    """The file appears, whole, when the block succeeds."""
    suffix, ffmpeg = suffix_of(path, "a video", (".mp4", ".gif")), find_ffmpeg()
    with atomic_write(path) as temporary, tempfile.TemporaryDirectory() as scratch:
        target = str(temporary.absolute())
        if suffix == ".mp4":
            options = ["-preset", "veryfast", "-crf", "20", "-movflags", "+faststart"]
            with _encoder(path, target, fps=rate, codec="libx264", output_params=options) as sink:
                # yuv420p, the pixel format that all players know, needs even sides.
                yield lambda frame: sink(np.pad(frame, [(0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)], "edge"))
            return
        # One palette for the whole GIF takes two passes, so the frames wait on disk.
        frames, palette = f"{scratch}/frames.mov", f"{scratch}/palette.png"
        with _encoder(path, frames, fps=rate, codec="qtrle", pix_fmt_out="rgb24") as sink:
            yield sink
        thinned = f"fps={_FASTEST_GIF}" if rate > _FASTEST_GIF else "null"
        graph = f"[0]{thinned}[all];[all][1]paletteuse=dither=none:diff_mode=rectangle"
        for rest in (["-vf", "palettegen", palette], ["-i", palette, "-lavfi", graph, target]):
            if subprocess.run([ffmpeg, "-nostdin", "-y", "-v", "error", "-i", frames, *rest], check=False).returncode:
                raise _failure(path)


@contextmanager
def _encoder(path: str | os.PathLike[str], target: str, **options: Any) -> Iterator[Sink]:
    """The writer starts at the first frame, whose size it must be told. `path` is for errors."""
    import imageio_ffmpeg

    writer, count = None, 0

    def add(frame: np.ndarray) -> None:
        nonlocal writer, count
        if writer is None:
            size = frame.shape[1], frame.shape[0]
            writer = imageio_ffmpeg.write_frames(
                target, size, quality=None, macro_block_size=1, ffmpeg_log_level="error", **options
            )
            next(stack.enter_context(closing(writer)))
        try:
            writer.send(frame.tobytes())
        except OSError as error:
            raise _failure(path) from error
        count += 1

    with ExitStack() as stack:
        yield add
    if not count:
        raise UsageError(f"There is no frame to write to {path}.")
    # The writer ignores FFmpeg's exit status, and a full disk must not pass for a short video.
    with suppress(RuntimeError):
        if imageio_ffmpeg.count_frames_and_secs(target)[0] == count:
            return
    raise _failure(path)


def _failure(path: str | os.PathLike[str]) -> StorageError:
    return StorageError(f"Cannot write {path}: FFmpeg failed. Check that the disk has room.")


@contextmanager
def read_video(path: str | os.PathLike[str]) -> Iterator[tuple[float, Iterator[np.ndarray]]]:
    """A file's frame rate, and its frames."""
    find_ffmpeg()
    import imageio_ffmpeg

    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise UsageError(f"There is no video file at {path}.")
    unreadable = UsageError(f"{path} cannot be read as a video. Give a whole file that FFmpeg can decode, such as MP4.")

    def frames(width: int, height: int) -> Iterator[np.ndarray]:
        try:
            for content in reader:
                yield np.frombuffer(content, np.uint8).reshape(height, width, 3)
        except RuntimeError as error:
            raise unreadable from error

    with closing(imageio_ffmpeg.read_frames(str(file))) as reader:
        try:
            about = next(reader)
        except (OSError, RuntimeError, ValueError, IndexError) as error:
            raise unreadable from error
        yield about["fps"] or 25, frames(*about["size"])


@contextmanager
def window(title: str, rate: float) -> Iterator[Sink]:
    """Shows frames in real time. Closing it, or Escape, ends the block quietly."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = require("pygame", extra="media", purpose="A window")
    clock = pygame.time.Clock()

    def show(frame: np.ndarray) -> None:
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        # An environment that is made again for each episode shuts pygame down in between.
        screen = pygame.display.get_surface() if pygame.display.get_init() else None
        if screen is None:
            try:
                screen = pygame.display.set_mode(picture.get_size())
            except pygame.error as error:
                raise UsageError(f"Cannot open a window: {error}. Write a file with --out instead.") from error
            pygame.display.set_caption(title)
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise WindowClosed
        screen.blit(picture, (0, 0))
        pygame.display.flip()
        clock.tick(rate)

    try:
        with suppress(WindowClosed):
            yield show
    finally:
        pygame.display.quit()
