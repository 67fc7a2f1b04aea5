"""Encoders that start from trained weights: a safetensors file, or a Hugging Face vision model."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from rollick.errors import UsageError, require
from rollick.policies.networks.parts import dry_run, positive
from rollick.policies.preprocessing.preprocessors import Picture
from rollick.policies.weights import check_same

_BUILDING = {"trust_remote_code": False, "dtype": torch.float32, "attn_implementation": "eager"}
_BACKBONE_KEYS = ("backbone", "backbone_config")  # these name a further model, which would be fetched

_saved: ContextVar[Mapping[str, Any] | None] = ContextVar("saved", default=None)


@contextmanager
def restoring(state: Mapping[str, Any]) -> Iterator[None]:
    """Build policies in here when `state`, or a state nested in it, is about to be loaded into them.

    A pretrained encoder then takes its architecture from `state`, and reads neither its file nor the network.
    """
    token = _saved.set(state)
    try:
        yield
    finally:
        _saved.reset(token)


def load_weights(module: nn.Module, path: str) -> None:
    """Fill a module from a safetensors file that holds exactly its weights."""
    if _saved.get() is not None:
        return
    try:
        weights = load_file(Path(path).expanduser())
    except (OSError, SafetensorError) as error:
        raise UsageError(
            f"encoder_weights: {path} is not a readable safetensors file ({error}). "
            "Write one with safetensors.torch.save_file(encoder.state_dict(), path)."
        ) from error
    check_same(module.state_dict(), weights, f"{path} does not fit the encoder")
    module.load_state_dict(weights)


class Pretrained(nn.Module):
    """A Hugging Face vision model, by name or folder: [N, C, H, W] in [0, 1] to [N, size].

    Each frame of a stack goes through it alone, and a grey one is repeated over its colours. Pictures keep their size
    unless `resolution` is given or the model was built for a fixed one. Of a model of both text and pictures, such
    as CLIP, only the half for pictures is used.
    """

    architecture: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, picture: Picture, *, model: str | None = None, resolution: int | None = None) -> None:
        super().__init__()
        if model is None:
            raise UsageError("The pretrained encoder needs the option model: a Hugging Face name or a folder.")
        if picture.codes:
            raise UsageError("A pretrained encoder reads brightness, not codes. For a small photo set picture_codes=0.")
        self.name = str(model)
        saved = _saved.get()
        self.model, architecture = _download(self.name) if saved is None else _rebuild(self.name, saved)
        # As bytes in a buffer, the architecture travels with the weights wherever they go.
        self.register_buffer("architecture", torch.tensor(list(json.dumps(architecture).encode()), dtype=torch.uint8))
        self.register_buffer("mean", torch.tensor(architecture["mean"]).view(-1, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(architecture["deviation"]).view(-1, 1, 1), persistent=False)

        colours = picture.planes // picture.frames
        self.colours = colours if colours == len(self.mean) else 1
        fixed = getattr(self.model.config, "image_size", None)
        if resolution is not None:
            positive("encoder", "resolution", resolution)
        self.resolution = resolution or (architecture["resolution"] or fixed if fixed else None)
        self.frames = picture.planes // self.colours
        stretches = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if stretches else {}
        self.size = dry_run("encoder", self, torch.zeros(1, *picture.shape)).shape[1]

    def train(self, mode: bool = True) -> Self:
        """Fine-tuning keeps Dropout off and BatchNorm's statistics, which a rollout's similar frames would spoil."""
        return super().train(False)

    def forward(self, picture: Tensor) -> Tensor:
        frames = picture if self.frames == 1 else picture.reshape(-1, self.colours, *picture.shape[2:])
        if self.resolution is not None:
            frames = functional.interpolate(frames, self.resolution, mode="bilinear")
        output = self.model(pixel_values=(frames - self.mean) / self.deviation, **self.options)
        features = getattr(output, "pooler_output", None)
        # Where the pooler is a layer of its own, most checkpoints leave it untrained.
        if features is None or any(True for _ in getattr(self.model, "pooler", nn.Identity()).parameters()):
            hidden = output.last_hidden_state
            features = hidden.mean((2, 3)) if hidden.dim() == 4 else hidden.mean(1)
        return features.reshape(-1, self.frames * features.shape[1])


def _transformers() -> Any:
    return require("transformers", extra="pretrained", purpose="A pretrained encoder")


def _download(name: str) -> tuple[Any, dict[str, Any]]:
    """The model with its weights, and all that is needed to build it again."""
    transformers = _transformers()
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        with _quiet(transformers.logging):
            whole, _ = transformers.PretrainedConfig.get_config_dict(source)
            config = _configuration(name, whole)
            model, report = transformers.AutoModel.from_pretrained(
                source, config=config, use_safetensors=True, output_loading_info=True, **_BUILDING
            )
            processing = _preprocessing(source)
    except UsageError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UsageError(
            f"The pretrained model {name!r} could not be loaded. It must be a Hugging Face name or a folder, "
            f"with safetensors weights and no code of its own: {str(error).splitlines()[0]}"
        ) from error
    if model.main_input_name != "pixel_values":
        raise UsageError(f"The pretrained model {name!r} does not read pictures. Choose a vision model.")
    if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
        raise UsageError(f"The pretrained model {name!r} has no weights for {missing[0]}. Choose a complete one.")
    scale = processing if processing.get("do_normalize", True) else {}
    colours = getattr(model.config, "num_channels", 3)
    size = processing.get("crop_size") or processing.get("size")
    return model, {
        "name": name,
        "config": json.loads(model.config.to_json_string(use_diff=False)),
        "mean": np.broadcast_to(scale.get("image_mean", 0.0), colours).tolist(),
        "deviation": np.broadcast_to(scale.get("image_std", 1.0), colours).tolist(),
        "resolution": next(iter(size.values())) if isinstance(size, dict) else size,
    }


def _preprocessing(source: str) -> dict[str, Any]:
    """How the model's pictures were prepared. A model of text and pictures keeps that within its processor's file."""

    def read(name: str) -> dict[str, Any]:
        found = _transformers().utils.cached_file(source, name, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(found).read_text(encoding="utf-8")) if found else {}

    return read("processor_config.json").get("image_processor") or read("preprocessor_config.json")


def _rebuild(name: str, saved: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model with fresh weights, from the architecture in a saved state."""
    transformers = _transformers()
    architecture = next((each for each in _architectures(saved) if each["name"] == name), None)
    if architecture is None:
        raise UsageError(f"The saved policy holds no pretrained model {name!r}. Leave its encoder setting as it was.")
    return transformers.AutoModel.from_config(_configuration(name, architecture["config"]), **_BUILDING), architecture


def _configuration(name: str, data: dict[str, Any]) -> Any:
    """The configuration of a model that transformers builds from its own code, without fetching anything."""
    transformers = _transformers()
    data = _without_code(data.get("vision_config") or data)
    kind = data.pop("model_type", None)
    borrows = any(value and key in _BACKBONE_KEYS for key, value in data.items())
    if kind not in transformers.CONFIG_MAPPING or kind.startswith("timm") or borrows:
        raise UsageError(
            f"The pretrained model {name!r} is not one that transformers can build from its own code alone. "
            "Choose a plain vision model, such as microsoft/resnet-18 or facebook/dinov2-small."
        )
    return transformers.AutoConfig.for_model(kind, **data)


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Loading would warn about every classifier layer that an encoder leaves behind."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def _architectures(state: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for key, value in state.items():
        if isinstance(value, Mapping):
            yield from _architectures(value)
        elif str(key).endswith(".architecture"):
            yield json.loads(np.asarray(value).tobytes())


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    """A model's configuration without the entries that can name code to fetch, since a run may be someone else's."""
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.startswith("_")
        and not key.endswith("_implementation")
        and key not in ("auto_map", "quantization_config")
    }
