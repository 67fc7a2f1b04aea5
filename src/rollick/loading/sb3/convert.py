"""A model's settings and weights as those of the same algorithm here, so that it can also be trained on."""

import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces

from rollick.algorithms import algorithm_class
from rollick.errors import UsageError
from rollick.loading.sb3.archive import Archive, Statistics, reading
from rollick.policies import Policy
from rollick.policies.commands import bounds_of
from rollick.settings import Part
from rollick.spaces import ActionLayout, Layout, Leaf, Seat
from rollick.spaces.layout import UNBOUNDED

Layer = tuple[np.ndarray, np.ndarray]  # weight and bias

_KINDS = {"common": "ppo", "dqn": "dqn", "sac": "sac", "td3": "td3"}
_ACTIVATIONS = {"Tanh": "tanh", "ReLU": "relu", "ELU": "elu", "GELU": "gelu", "SiLU": "silu", "LeakyReLU": "leaky_relu"}
_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
_NATURE_CNN = {"name": "cnn", "channels": [32, 64, 64], "kernels": [8, 4, 3], "strides": [4, 2, 1], "padding": 0}


@dataclass(frozen=True)
class _Network:
    """One network of the model, from its feature extractor to its output, and the names that its parts have here."""

    extractor: str
    layers: list[Layer]
    trunk: str
    output: str


def import_model(source: str | os.PathLike[str], trust: bool) -> Policy:
    archive = Archive(source)
    statistics = archive.statistics(trust)
    with reading(archive.path):
        return _Converter(archive, statistics or Statistics({}, 10.0)).policy()


class _Converter:
    def __init__(self, archive: Archive, statistics: Statistics) -> None:
        self._archive, self._statistics = archive, statistics
        self._data, self._theirs = archive.data, archive.weights
        self._options = self._data.get("policy_kwargs") or {}
        self._kind = self._checked_kind()
        self._weights: dict[str, np.ndarray] = {}

    def policy(self) -> Policy:
        networks = self._networks()
        space, pictures = self._as_environments_give(self._archive.observation_space, "observation")
        layout = Layout(space)
        seat = Seat(layout, ActionLayout(self._archive.action_space))
        seat = Seat(layout, seat.action, pictures=seat.pictures | pictures)
        algorithm = algorithm_class(Part(self._algorithm()))(**self._settings(networks))
        with torch.random.fork_rng(devices=[]):
            self._policy = policy = algorithm.make_policy(seat, 0)
        self._take_statistics()
        if self._kind == "ppo":
            self._rescale_actions(networks[0])
        for network in networks:
            self._take(network)
        # A picture that comes with no range of its own keeps to its bounds. A shared encoder is filled only once.
        fresh = {name: value for name, value in policy.state_dict().items() if ".contrast." not in name}
        needed = [name for name, _ in policy.named_parameters() if not name.endswith("log_std")]
        if missing := [name for name in needed if name not in self._weights]:
            raise UsageError(f"It has no counterpart of {missing[0]}. Its network is not one of the standard ones.")
        policy.load_state_dict(fresh | {name: self._weights[name] for name in self._weights if name in fresh})
        policy.origin = {"run": self._archive.path.name, "step": self._data.get("num_timesteps", 0)}
        return policy

    def _checked_kind(self) -> str:
        module = self._data["policy_class"].get("__module__", "")
        known = re.fullmatch(r"stable_baselines3\.(\w+)\.policies", module)
        if known is None or known[1] not in _KINDS:
            raise UsageError(f"Its policy comes from {module}. Only those of PPO, A2C, DQN, SAC, TD3 and DDPG import.")
        if (extractor := _class_name(self._options.get("features_extractor_class"))) not in (*_EXTRACTORS, ""):
            raise UsageError(f"Its feature extractor, {extractor}, is code that the file does not hold.")
        if known[1] == "sac" and self._data.get("use_sde"):
            raise UsageError("SAC with use_sde clips the mean of its actions, which no policy here does.")
        if any(".shared_net." in name for name in self._theirs):
            raise UsageError("Its actor and critic share hidden layers, as only those from before version 1.8 do.")
        return _KINDS[known[1]]

    def _algorithm(self) -> str:
        if self._kind == "td3" and self._options.get("n_critics") == 1:
            return "ddpg"
        return "a2c" if self._kind == "ppo" and "n_epochs" not in self._data else self._kind

    def _layers(self, *prefixes: str) -> list[Layer]:
        """The layers under each of the prefixes, in order."""
        pattern = "|".join(rf"{re.escape(prefix)}(\.\d+)?\.weight" for prefix in prefixes)
        names = [name.removesuffix("weight") for name in self._theirs if re.fullmatch(pattern, name)]
        names.sort(key=lambda name: next(index for index, prefix in enumerate(prefixes) if name.startswith(prefix)))
        return [(self._theirs[name + "weight"], self._theirs[name + "bias"]) for name in names]

    def _networks(self) -> list[_Network]:
        """The actor's, or the Q-network, and then the critics."""
        if self._kind == "dqn":
            layers = self._layers("q_net.q_net")
            return [_Network("q_net.features_extractor", layers, "network.trunk", "network.head.output")]
        if self._kind == "ppo":
            actor = self._layers("mlp_extractor.policy_net", "action_net")
            critic = self._layers("mlp_extractor.value_net", "value_net")
            own = "" if self._options.get("share_features_extractor", True) else "vf_"
            return [
                _Network("features_extractor", actor, "actor", "head.output"),
                _Network(f"{own}features_extractor", critic, "critic", "critic_head"),
            ]
        actor = self._layers("actor.latent_pi", "actor.mu")
        networks = [_Network("actor.features_extractor", actor, "actor", "head.output")]
        while layers := self._layers(f"critic.qf{(index := len(networks) - 1)}"):
            trunk = f"critics.others.{index - 1}" if index else "critics.first"
            networks.append(_Network("critic.features_extractor", layers, trunk, f"critics.heads.{index}"))
        return networks

    def _cnn(self, extractor: str, leaf: Leaf) -> list[Layer]:
        """The three convolutions and the linear layer that read a leaf, if it is read as an image."""
        prefix = f"{extractor}.extractors.{leaf.path[0]}" if leaf.path else extractor
        return self._layers(f"{prefix}.cnn", f"{prefix}.linear")

    def _as_environments_give(self, space: Space[Any], key: str) -> tuple[Space[Any], dict[str, str]]:
        """The space, and the axes of its images. The file has their channels first, whatever the environment had."""
        if isinstance(space, spaces.Dict):
            found = {name: self._as_environments_give(child, f"{key}.{name}") for name, child in space.spaces.items()}
            axes = {key: each for _, pictures in found.values() for key, each in pictures.items()}
            return spaces.Dict([(name, child) for name, (child, _) in found.items()]), axes
        if not _is_image(space):
            return space, {}
        last = self._archive.last_observation().get(key)
        channels, *sides = space.shape or ()
        # A transposed view keeps its strides in a pickle. With one channel they tell nothing.
        if last is not None and channels > 1 and last.flags.c_contiguous:
            return space, {key: "CHW"}
        dtype: Any = np.uint8
        return spaces.Box(0, 255, (*sides, channels), dtype), {key: "HWC"}

    def _settings(self, networks: list[_Network]) -> dict[str, Any]:
        actor, *critics = networks
        activation = _class_name(self._options.get("activation_fn")) or ("Tanh" if self._kind == "ppo" else "ReLU")
        if activation not in _ACTIVATIONS:
            raise UsageError(f"Its activation is {activation}. Only these import: {', '.join(_ACTIVATIONS)}.")
        leaves = Layout(self._archive.observation_space).leaves
        cnns = [cnn for leaf in leaves if (cnn := self._cnn(actor.extractor, leaf))]
        settings: dict[str, Any] = {
            "net_arch": [len(bias) for _, bias in actor.layers[:-1]],
            "activation": _ACTIVATIONS[activation],
            "init": "torch",
            "encoder": _NATURE_CNN | {"features": len(cnns[0][-1][1])} if cnns else "flatten",
            "picture_codes": 0,
            "normalize_observations": bool(self._statistics.moments),
            "clip_observations": self._statistics.clip,
            "gamma": self._data["gamma"],
        }
        if critics:
            settings["critic_arch"] = [len(bias) for _, bias in critics[0].layers[:-1]]
        if self._kind == "ppo":
            settings["share"] = "encoder" if cnns and critics[0].extractor == actor.extractor else "none"
            settings["distribution"] = "squashed" if self._options.get("squash_output") else "gaussian"
        elif critics:
            settings["n_critics"] = len(critics)
        return settings

    def _take_statistics(self) -> None:
        for key, preprocessor in self._policy.inputs.preprocessors.items():
            if (preprocessor.normalizer is None) == (key in self._statistics.moments):
                raise UsageError(f"VecNormalize must normalise {key} if and only if it holds measurements.")
            if preprocessor.normalizer is not None:
                mean, variance, count = self._statistics.moments[key]
                prefix, mean, variance = f"inputs.{key.replace('.', ':')}.normalizer.", mean.ravel(), variance.ravel()
                self._weights[prefix + "mean"], self._weights[prefix + "scale"] = mean, variance**-0.5
                self._weights[prefix + "_extra_state"] = np.stack([np.full_like(mean, count), mean, variance * count])

    def _rescale_actions(self, actor: _Network) -> None:
        """Their Gaussian is in the environment's units and ours in [-1, 1]. Their bit is one logit, and ours two."""
        (weight, bias), space = actor.layers[-1], self._archive.action_space
        if isinstance(space, spaces.MultiBinary):
            actor.layers[-1] = np.kron(weight, [[0], [1]]), np.kron(bias, [0, 1])
        elif isinstance(space, spaces.Box) and not self._options.get("squash_output"):
            low, high = bounds_of(self._policy.seat.action.leaves)
            scaled = (np.maximum(-low, high) < UNBOUNDED) & (low < high)
            low, high = np.where(scaled, low, -1), np.where(scaled, high, 1)
            half = (high - low) / 2
            actor.layers[-1] = weight / half[:, None], (bias - low - half) / half
            if not self._data.get("use_sde"):
                self._weights["distributions.family.log_std"] = self._theirs["log_std"] - np.log(half)

    def _take(self, network: _Network) -> None:
        (weight, bias), *rest = network.layers
        start, columns, n_cnns = 0, [], 0
        for leaf in self._policy.seat.observation.leaves:
            if cnn := self._cnn(network.extractor, leaf):
                self._take_cnn(cnn, leaf, f"{network.trunk}.encoder.networks.{n_cnns}")
                n_cnns += 1
            size = len(cnn[-1][1]) if cnn else int(leaf.categories.sum()) if leaf.kind == "discrete" else leaf.size
            part, start = weight[:, start : start + size], start + size
            if not cnn and leaf.key in self._policy.inputs.pictures:
                part, bias = self._rescaled(part[:, self._pixel_order(leaf)], bias, leaf)
            columns.append(part)
        *hidden, output = (np.concatenate([*columns, weight[:, start:]], 1), bias), *rest
        self._put({f"{network.trunk}.layers.{2 * index}": layer for index, layer in enumerate(hidden)})
        self._put({network.output: output})
        if self._kind == "sac" and network.trunk == "actor":
            self._put({"spread": self._layers("actor.log_std")[0]})

    def _take_cnn(self, layers: list[Layer], leaf: Leaf, name: str) -> None:
        first, *others, (weight, bias) = layers
        convolutions = [self._rescaled(*first, leaf), *others]
        self._put({f"{name}.convolutions.{2 * index}": layer for index, layer in enumerate(convolutions)})
        by_pixel = weight.reshape(len(bias), len(others[-1][1]), -1).swapaxes(1, 2)
        self._put({f"{name}.dense": (by_pixel.reshape(len(bias), -1), bias)})

    def _pixel_order(self, leaf: Leaf) -> np.ndarray:
        """Where each of a flattened picture's values here lies in theirs."""
        axes = self._policy.inputs.pictures[leaf.key].axes
        stored = "CHW" if _is_image(leaf.space) else axes
        places = np.arange(leaf.size).reshape([leaf.shape[axes.index(axis)] for axis in stored])
        return places.transpose([stored.index(axis) for axis in "HWSC" if axis in stored]).ravel()

    def _rescaled(self, weight: np.ndarray, bias: np.ndarray, leaf: Leaf) -> Layer:
        """A layer that read a picture as they scale it, for the same picture scaled from its bounds."""
        picture = self._policy.inputs.pictures[leaf.key]
        if _is_image(leaf.space) and self._options.get("normalize_images", True):
            weight = weight / 255
        if picture.normalizer is not None or not picture.bounded:
            return weight, bias
        return weight * (picture.high - picture.low or 1), bias + picture.low * weight.reshape(len(bias), -1).sum(1)

    def _put(self, layers: dict[str, Layer]) -> None:
        for name, (weight, bias) in layers.items():
            self._weights[f"{name}.weight"], self._weights[f"{name}.bias"] = weight, bias


def _is_image(space: Space[Any]) -> bool:
    """Stable-Baselines3's own rule."""
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3
    return is_bytes and bool((space.low == 0).all() and (space.high == 255).all())  # type: ignore[attr-defined]


def _class_name(description: str | None) -> str:
    """Such as ReLU, for <class 'torch.nn.modules.activation.ReLU'>."""
    return (description or "").rstrip("'>").rpartition(".")[2]
