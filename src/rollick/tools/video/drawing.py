"""Pictures made of frames, text and saliency. All are RGB bytes, [height, width, 3]."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rollick.errors import require
from rollick.policies import Policy
from rollick.policies.preprocessing.preprocessors import Picture
from rollick.spaces.names import Names
from rollick.spaces.preprocessing import grey

_PURPOSE = "Drawing frames"
_BACKGROUND = (24, 26, 32)
_INK = (226, 229, 236)
_HEAT = (255, 72, 24)
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MARGIN = 12
_BAR_PITCH = 20
_PANEL_WIDTH = 280
_LONGEST_LABEL = 18
_SAME_VIEW = 0.8  # the correlation above which an observation is taken for a copy of the frame

Box = tuple[int, int, int, int]  # top, bottom, left, right


def _pillow(module: str) -> Any:
    return require(f"PIL.{module}", extra="media", purpose=_PURPOSE)


@functools.cache
def _font(size: int) -> Any:
    fonts = Path(require("matplotlib", extra="media", purpose=_PURPOSE).get_data_path(), "fonts", "ttf")
    return _pillow("ImageFont").truetype(fonts / "DejaVuSansMono.ttf", size)


def _canvas(height: int, width: int) -> tuple[Any, Any]:
    image = _pillow("Image").new("RGB", (width, height), _BACKGROUND)
    return image, _pillow("ImageDraw").Draw(image)


def resized(picture: np.ndarray, height: int, width: int, smooth: bool = False) -> np.ndarray:
    """Shrinking averages. Enlarging keeps pixels sharp unless it is to be `smooth`."""
    if picture.shape[:2] == (height, width):
        return picture
    module = _pillow("Image")
    method = module.BILINEAR if smooth else module.BOX if height < len(picture) else module.NEAREST
    return np.asarray(module.fromarray(np.ascontiguousarray(picture)).resize((width, height), method))


def scaled(picture: np.ndarray, factor: float) -> np.ndarray:
    height, width = (max(round(side * factor), 1) for side in picture.shape[:2])
    return resized(picture, height, width)


def fitted(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """The picture at exactly this size and in its own proportions, shrunk only if it must be."""
    scale = min(height / picture.shape[0], width / picture.shape[1], 1)
    picture = scaled(picture, scale)
    if picture.shape[:2] == (height, width):
        return picture
    whole = np.full((height, width, 3), _BACKGROUND, np.uint8)
    whole[: picture.shape[0], : picture.shape[1]] = picture
    return whole


def text_picture(text: str) -> np.ndarray:
    """An environment that only has text, with some room for later frames to be larger."""
    text, font = _ESCAPES.sub("", text).expandtabs().rstrip(), _font(20)
    *_, width, height = _canvas(1, 1)[1].multiline_textbbox((0, 0), text, font)
    image, pen = _canvas(int(height) + 4 * _MARGIN, int(width) + 4 * _MARGIN)
    pen.multiline_text((_MARGIN, _MARGIN), text, _INK, font)
    return np.asarray(image)


def heated(picture: np.ndarray, saliency: np.ndarray, box: Box | None = None) -> np.ndarray:
    """The picture with a map laid over a part of it, or over all."""
    top, bottom, left, right = box or (0, picture.shape[0], 0, picture.shape[1])
    heat = np.zeros((*picture.shape[:2], 1), np.float32)
    heat[top:bottom, left:right, 0] = resized(saliency.astype(np.float32), bottom - top, right - left, smooth=True)
    # Mostly grey, so that nothing red in the picture passes for heat.
    dimmed = 0.2 * picture.astype(np.float32) + 0.55 * grey(picture)[..., None]
    return (dimmed + 0.8 * heat * (np.array(_HEAT, np.float32) - dimmed)).astype(np.uint8)


def bars(values: Mapping[str, float], height: int) -> np.ndarray:
    """A labelled bar for each value from 0 to 1, in order. If there are too many, for the largest."""
    room = max((height - 2 * _MARGIN) // _BAR_PITCH, 1)
    shown = set(sorted(values, key=lambda name: -values[name])[:room])
    image, pen = _canvas(height, _PANEL_WIDTH)
    start = 2 * _MARGIN + _font(12).getlength("m" * min(max(map(len, values)), _LONGEST_LABEL))
    for row, name in enumerate(name for name in values if name in shown):
        top = _MARGIN + row * _BAR_PITCH
        pen.text((_MARGIN, top), name[-_LONGEST_LABEL:], _INK, _font(12))
        pen.rectangle((start, top + 1, start + values[name] * (_PANEL_WIDTH - _MARGIN - start), top + 13), _HEAT)
    return np.asarray(image)


def as_picture(preprocessor: Picture, values: np.ndarray) -> np.ndarray:
    """The latest frame of an observation, for people. Planes that are no colours become shades of grey."""
    axes, is_bytes = preprocessor.axes, values.dtype == np.uint8
    values = values.astype(np.float32).transpose([axes.index(axis) for axis in "SHWC" if axis in axes])
    values = np.atleast_3d(values[-1] if "S" in axes else values)
    if values.shape[2] != 3 or preprocessor.codes:
        values = (values * np.arange(1, values.shape[2] + 1)).mean(2, keepdims=True).repeat(3, 2)
    if preprocessor.codes or not is_bytes or not 32 <= values.max() <= 255:
        values = 255 * (values - values.min()) / (np.ptp(values) or 1)
    return values.astype(np.uint8)


def crop_box(policy: Policy, key: str, frame: np.ndarray) -> Box:
    """The part of a full-size frame that the policy's preprocessing keeps."""
    steps, (height, width) = policy.seat.preprocessing, frame.shape[:2]
    if steps is None or not steps.crop or key not in steps.raw_pictures:
        return 0, height, 0, width
    shape = next(raw.shape for raw in steps.raw.leaves if raw.key == key)
    size = dict(zip(steps.raw_pictures[key], shape, strict=True))
    down, across = height / size["H"], width / size["W"]
    top, bottom, left, right = steps.crop
    return int(top * down), round(bottom * down), int(left * across), round(right * across)


class Overlay:
    """Draws a policy's saliency: over the frame if that is what the policy sees, and else beside it."""

    def __init__(self, policy: Policy, names: Names) -> None:
        self._policy = policy
        vectors = [leaf for leaf in policy.seat.observation.leaves if leaf.key not in policy.inputs.pictures]
        self._labels = {leaf.key: names.labels(leaf) for leaf in vectors}
        #: Whether each picture is the frame itself. The first frame decides, so that the layout stays put.
        self._is_frame: dict[str, bool] = {}

    def draw(
        self, frame: np.ndarray, observation: Mapping[str, np.ndarray], saliency: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        pictures, height = self._policy.inputs.pictures, len(frame)
        panels, features = [frame], dict[str, float]()
        for key, values in saliency.items():
            if key not in pictures:
                features |= dict(zip(self._labels[key], values.ravel().tolist(), strict=False))
                continue
            picture, box = as_picture(pictures[key], observation[key]), crop_box(self._policy, key, frame)
            if key not in self._is_frame:
                self._is_frame[key] = _resembles(picture, frame[box[0] : box[1], box[2] : box[3]])
            if self._is_frame[key]:
                panels[0] = heated(panels[0], values, box)
            else:
                size = height, max(round(height * picture.shape[1] / len(picture)), 1)
                cells = resized(values, *size) if max(values.shape) < 24 else values
                panels.append(heated(resized(picture, *size), cells))
        return np.concatenate([*panels, bars(features, height)] if features else panels, 1)


def _resembles(picture: np.ndarray, frame: np.ndarray) -> bool:
    size = min(picture.shape[0], 32), min(picture.shape[1], 32)
    first, second = (grey(resized(each, *size)).ravel() for each in (picture, frame))
    if not (first.std() and second.std()):
        return bool(np.allclose(first, second, atol=2))
    return bool(np.corrcoef(first, second)[0, 1] > _SAME_VIEW)
