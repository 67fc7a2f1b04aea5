"""Scalars in TensorBoard's event files.

The libraries that write these import torch or TensorFlow, which takes over a second, and lose what they have
buffered when the process is killed. A file is a sequence of TFRecords, each an `Event` protocol buffer.
"""

import itertools
import math
import os
import struct
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from rollick.runs.disk import inside, read_file, remove

_PREFIX, _SUFFIX = "events.out.tfevents.", ".rollick"
_HEADER_SIZE, _FOOTER_SIZE = 12, 4
_STEP_OFFSET = 10
_LARGEST_FLOAT32 = 3.4028234e38


def new_file(folder: Path) -> Path:
    """A path that sorts after this run's earlier event files, which is the order TensorBoard reads them in."""
    stamps = [int(stamp) + 1 for path in _files(folder) if (stamp := path.name.split(".")[3]).isdecimal()]
    return folder / f"{_PREFIX}{max([int(time.time()), *stamps])}{_SUFFIX}"


def opening() -> bytes:
    return _event(0, _field(3, b"brain.Event:2"))


def scalars(step: int, values: Mapping[str, float]) -> bytes:
    summary = b"".join(
        _field(1, _field(1, tag.encode(errors="replace")) + b"\x15" + _float32(value)) for tag, value in values.items()
    )
    return _event(step, _field(5, summary))


def cut_back(folder: Path, step: int) -> None:
    """Drop the events after `step`, and any that was half written."""
    for path in _files(folder):
        content, end = read_file(folder, path.name), 0
        while end + _HEADER_SIZE <= len(content):
            start = end + _HEADER_SIZE
            stop = start + int.from_bytes(content[end : end + 8], "little")
            if stop + _FOOTER_SIZE > len(content) or content[start - 4 : start] != _checksum(content[end : end + 8]):
                break
            if _read_varint(content[start + _STEP_OFFSET : start + _STEP_OFFSET + 10]) > step:
                break
            end = stop + _FOOTER_SIZE
        if end <= len(opening()):
            remove(path)
        elif end < len(content):
            os.truncate(path, end)


def _files(folder: Path) -> list[Path]:
    return [inside(folder, path.name) for path in folder.glob(f"{_PREFIX}*{_SUFFIX}")]


def _event(step: int, body: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(step) + body
    size = struct.pack("<Q", len(event))
    return size + _checksum(size) + event + _checksum(event)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _float32(value: float) -> bytes:
    return struct.pack("<f", value if abs(value) <= _LARGEST_FLOAT32 else math.inf if value > 0 else -math.inf)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(content: bytes) -> int:
    size = 1 + len(list(itertools.takewhile(lambda byte: byte & 0x80, content)))
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(content[:size]))


def _checksum(content: bytes) -> bytes:
    """CRC-32C, masked as TFRecords have it."""
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in content:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table
