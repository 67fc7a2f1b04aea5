"""Episodes as video, in a window or a file, with or without what the network looks at."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import model_validator

from rollick.collector.collector import Collector, StepObserver
from rollick.config.config import Config
from rollick.config.evaluation import LONGEST_EPISODE
from rollick.config.variants import OWN, config_of_set
from rollick.errors import UsageError, unknown
from rollick.evaluation.evaluator import Evaluator
from rollick.evaluation.play import play_episodes
from rollick.loading.policies import build_policy
from rollick.loading.run import PathLike
from rollick.notebook import in_notebook, show_image
from rollick.players.network import NetworkActor
from rollick.policies import Policy
from rollick.runs import Which, atomic_write, check_output
from rollick.settings import Count, Field, Settings
from rollick.spaces import MASK, Columns, Leaf, Reader
from rollick.spaces.order import mask_order
from rollick.spaces.preprocessing import grey
from rollick.text import suffix_of
from rollick.tools.periodic_writer import PeriodicWriter, PeriodicWriterSettings
from rollick.tools.sources import open_source
from rollick.tools.video import drawing
from rollick.tools.video import frames as video
from rollick.tools.video.episode import draw_episode
from rollick.tools.video.saliency import Saliency
from rollick.training.callbacks import TrainerView

_PICTURES = (".png", ".svg")
_FOR_VIDEO = ("episodes", "fps", "width", "per_round", "saliency")
_USUAL_RATE = 30
_TEXT_RATE = 4
_SMALLEST_SIDE = 320
_SECONDS_ON_ENDING = 0.6

T = TypeVar("T")


class VideoSettings(Settings):
    """What is filmed, and how."""

    episodes: Count = Field(1, gt=0, description="Episodes to show.")
    max_steps: Count = Field(LONGEST_EPISODE, gt=0, description="Cut off an episode that lasts this long.")
    seed: int = Field(0, ge=0, description="Chooses the episodes, as in an evaluation.")
    deterministic: bool | None = Field(
        None, description="Whether networks take their best action. By default only those that play by chance do not."
    )
    fps: float | None = Field(None, ge=0.1, le=1000, description="Frames a second, if not the environment's rate.")
    width: int | None = Field(None, ge=16, le=8192, description="Scale the environment's picture to this width.")
    per_round: bool = Field(False, description="In a game of turns, show one frame for each round, not for each move.")
    saliency: bool = Field(False, description="Show what the network looks at.")
    policy: str | None = Field(None, description="Whose saliency is shown, if not the first policy's.")
    eval_set: str = Field(OWN, description="The evaluation set to play in.")

    @model_validator(mode="after")
    def _refuse_idle_policy(self) -> Self:
        if self.policy is not None and not self.saliency:
            raise UsageError("policy says whose saliency is shown. Turn saliency on, or leave it out.")
        return self


def watch(
    source: Policy | PathLike,
    /,
    out: PathLike | None = None,
    *,
    untrained: bool = False,
    checkpoint: Which | None = None,
    trust: bool = False,
    **settings: Any,
) -> np.ndarray:
    """Show a run's policies, or one policy in `env`, in a window or a notebook, or write them to a .gif or .mp4.

    A .png or .svg gets the observations, actions and rewards of one episode as curves, and needs no rendering.

    `settings` are `episodes`, `max_steps`, `seed`, `deterministic`, `eval_set`, `fps`, `width`, `per_round`,
    `saliency` and `policy`, as on the command line, and those of the environment, such as `env` and `env_kwargs`.
    Returns the first policy's return in each episode.
    """
    options = VideoSettings(**{name: settings.pop(name) for name in VideoSettings.model_fields if name in settings})
    return render_episodes(*open_agents(source, untrained, checkpoint, trust, settings), out, options)


def open_agents(
    source: Policy | PathLike, untrained: bool, checkpoint: Which | None, trust: bool, changes: Mapping[str, Any]
) -> tuple[Config, dict[str, Policy]]:
    if untrained and checkpoint is not None:
        raise UsageError("An untrained agent has no checkpoint. Leave one of the two out.")
    config, policies = open_source(source, checkpoint, trust, changes)
    return config, {name: as_untrained(policy) if untrained else policy for name, policy in policies.items()}


def as_untrained(policy: Policy) -> Policy:
    """The policy with the weights that its seed first gave it."""
    algorithm: Any = policy.settings
    return build_policy(algorithm, policy.seat, policy.seed, policy.seats)


def chosen(by_name: Mapping[str, T], name: str | None) -> T:
    """What belongs to the policy of this name, or else to the first."""
    if name is not None and name not in by_name:
        raise unknown("policy", name, by_name)
    return by_name[name or next(iter(by_name))]


def render_episodes(
    config: Config,
    policies: Mapping[str, Policy],
    out: PathLike | None,
    options: VideoSettings,
    in_training: bool = False,
) -> np.ndarray:
    returns = np.zeros(0)
    config = config_of_set(config, options.eval_set)
    if out is not None and (suffix := suffix_of(out, "an episode", (".mp4", ".gif", *_PICTURES))) in _PICTURES:
        if unused := [
            name for name in _FOR_VIDEO if getattr(options, name) != VideoSettings.model_fields[name].default
        ]:
            raise UsageError(f"{unused[0]} is for a video, and {out} is a picture of one episode. Leave it out.")
        played_as = options.model_dump(include={"deterministic", "seed", "max_steps"})
        with atomic_write(out) as temporary:
            content, earned = draw_episode(config, policies, suffix[1:], **played_as)
            temporary.write_bytes(content)
        return np.array([earned])
    with closing(
        Evaluator.of_run(config, policies, options.deterministic, render=True, in_training=in_training)
    ) as evaluator:
        collector, worlds = evaluator.collector, evaluator.collector.worlds
        worlds.reset()
        usual = _TEXT_RATE if isinstance(worlds.render(), str) else _USUAL_RATE
        rate = options.fps or min(worlds.tick_rate or usual, 240)
        with _screen(out, worlds.name, rate) as sink:
            writer = _FrameWriter(collector, sink, options, rate)
            played, _ = play_episodes(collector, options.episodes, options.seed, options.max_steps, [writer])
            returns = played.of(0)["return"]
    return returns


@contextmanager
def _below_the_cell(title: str, rate: float) -> Iterator[video.Sink]:
    with tempfile.TemporaryDirectory() as folder:
        with video.video_file(path := Path(folder, "episode.gif"), rate) as sink:
            yield sink
        show_image(path.read_bytes(), "gif", title)


def _screen(out: PathLike | None, title: str, rate: float) -> AbstractContextManager[video.Sink]:
    if out is None and in_notebook():
        return _below_the_cell(title, rate)
    return video.window(title, rate) if out is None else video.video_file(out, rate)


def _scaled(frame: np.ndarray | str, width: int | None) -> np.ndarray:
    """A small picture is enlarged by a whole factor unless a width is given."""
    picture = drawing.text_picture(frame) if isinstance(frame, str) else frame
    scale = width / picture.shape[1] if width else math.ceil(_SMALLEST_SIDE / max(picture.shape[:2]))
    return drawing.scaled(picture, scale)


class _FrameWriter(StepObserver):
    def __init__(self, collector: Collector, sink: video.Sink, options: VideoSettings, rate: float) -> None:
        self._sink, self._options = sink, options
        self._size: tuple[int, ...] = ()
        self._ending_frames = max(round(_SECONDS_ON_ENDING * rate), 1)
        self._moved = np.ones(len(collector.worlds.seats), bool)
        self._saliency_view = _SaliencyView(collector, options.policy) if options.saliency else None

    def before_tick(self, collector: Collector) -> None:
        acting = collector.worlds.acting[0] != 0
        if self._saliency_view is not None:
            self._saliency_view.follow(collector)
        # A round is over when a seat is to move for the second time.
        if (acting & self._moved).any() or (acting.any() and not self._options.per_round):
            self._moved[:] = False
            self._sink(self._compose(collector.worlds.render()))
        self._moved |= acting

    def after_tick(self, collector: Collector) -> None:
        if collector.worlds.over[0] and (ending := collector.worlds.render_ending()) is not None:
            for frame in [self._compose(ending)] * self._ending_frames:
                self._sink(frame)

    def after_episode(self) -> None:
        self._moved[:] = True
        if self._saliency_view is not None:
            self._saliency_view.reset()

    def _compose(self, frame: np.ndarray | str) -> np.ndarray:
        picture = _scaled(frame, self._options.width)
        picture = picture if self._saliency_view is None else self._saliency_view.draw(picture)
        self._size = self._size or picture.shape[:2]  # a video keeps the size of its first frame
        return drawing.fitted(picture, *self._size)


class _SaliencyView:
    """The saliency of a policy at its latest decision, in the first of its seats to act in the episode."""

    def __init__(self, collector: Collector, name: str | None) -> None:
        networks = {each.name: each for each in collector.actors if isinstance(each, NetworkActor)}
        actor = chosen(networks, name)
        self._index = collector.actors.index(actor)
        self._saliency, self._overlay = Saliency(actor.policy), drawing.Overlay(actor.policy, collector.worlds.names)
        # Until its first turn there is nothing to show, but the frame must have its final size.
        self._observation: Columns = {key: column[0] for key, column in actor.policy.seat.columns(1).items()}
        self._maps = self._saliency.look(self._observation)
        self.reset()

    def reset(self) -> None:
        self._seat: int | None = None
        self._maps = {key: np.zeros_like(values) for key, values in self._maps.items()}
        self._saliency.reset()

    def follow(self, collector: Collector) -> None:
        own = np.flatnonzero((collector.seated[0] == self._index) & (collector.worlds.acting[0] != 0)).tolist()
        if self._seat is None and own:
            self._seat = own[0]
        if self._seat is not None and self._seat in own:
            self._observation = {
                key: column[0].copy() for key, column in collector.worlds.observation[self._seat].items()
            }
            if MASK in self._observation:
                order = mask_order(self._saliency.policy.seat.action, collector.worlds.seats[self._seat].action)
                self._observation[MASK] = self._observation[MASK] if order is None else self._observation[MASK][order]
            self._maps = self._saliency.look(self._observation)

    def draw(self, frame: np.ndarray) -> np.ndarray:
        return self._overlay.draw(frame, self._observation, self._maps)


def watch_footage(policy: Policy, footage: PathLike, out: PathLike | None, options: VideoSettings) -> int:
    """Lay a policy's saliency over each frame of a video, at the file's size and rate. Returns how many there were.

    A frame is scaled to the environment's picture and then goes through the policy's own preprocessing. Any other
    part of the observation is left at zero.
    """
    if out is not None:
        check_output(out, footage)
    seat, layout = policy.seat, policy.seat.raw
    pictures = seat.pictures if seat.preprocessing is None else seat.preprocessing.raw_pictures
    leaves = [leaf for leaf in layout.leaves if leaf.key in pictures and leaf.key in policy.inputs.actor_keys]
    if not leaves:
        raise UsageError(f"--video needs a policy that sees pictures, and this one observes {layout.space}.")
    leaf, axes, count = leaves[0], pictures[leaves[0].key], 0
    saliency, reader, history = Saliency(policy), Reader(seat), list[np.ndarray]()
    blank = {key: column[0] for key, column in layout.columns(1).items()}
    with video.read_video(footage) as (rate, frames), _screen(out, Path(footage).name, options.fps or rate) as sink:
        for frame in frames:
            count += 1
            maps = saliency.look(reader.read(layout.unpack(blank | {leaf.key: _observed(frame, leaf, axes, history)})))
            frame = _scaled(frame, options.width or frame.shape[1])
            sink(drawing.heated(frame, maps[leaf.key], drawing.crop_box(policy, leaf.key, frame)))
    return count


def _observed(frame: np.ndarray, leaf: Leaf, axes: str, history: list[np.ndarray]) -> np.ndarray:
    """A frame as the environment would have given it. `history` keeps earlier ones, if that is a stack."""
    size = dict(zip(axes, leaf.shape, strict=True))
    if size.get("C", 1) not in (1, 3):
        raise UsageError(f"--video needs a policy that sees colour or grey, and {leaf.name} has {size['C']} channels.")
    values = drawing.resized(frame, size["H"], size["W"]).astype(np.float32)
    if size.get("C", 1) == 1:
        values = grey(values)[..., None]
    low, high = leaf.low.min(), leaf.high.max()
    values = low + values / 255 * (high - low) if high - low < 1e6 else values
    history[:] = [*(history or [values] * size.get("S", 1))[1:], values]
    whole = np.stack(history).reshape([size[axis] for axis in "SHWC" if axis in axes])
    return whole.transpose([sorted(axes, key="SHWC".index).index(axis) for axis in axes])


class _CallbackSettings(VideoSettings, PeriodicWriterSettings):
    format: Literal["mp4", "gif"] = "mp4"
    max_steps: Count = Field(2000, gt=0)


class VideoCallback(PeriodicWriter):
    """Films the policies at intervals, to videos/STEPS.FORMAT in the run's folder."""

    folder = "videos"

    def __init__(self, **options: Any) -> None:
        self._options = _CallbackSettings(**options)
        super().__init__(self._options)
        video.find_ffmpeg()

    def on_start(self, trainer: TrainerView) -> None:
        """Refuse at once what would spoil every video."""
        super().on_start(trainer)
        config = config_of_set(trainer.config, self._options.eval_set)
        with closing(Evaluator.of_run(config, trainer.policies, True, render=True, in_training=True)) as evaluator:
            evaluator.collector.worlds.reset()
            _scaled(evaluator.collector.worlds.render(), self._options.width)
            if self._options.saliency:
                _SaliencyView(evaluator.collector, self._options.policy)

    def write(self, trainer: TrainerView, path: Path) -> None:
        render_episodes(trainer.config, trainer.policies, path, self._options, in_training=True)
