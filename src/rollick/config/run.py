"""The settings of a run as a whole, as opposed to those of its algorithm."""

from typing import Any, Literal

from rollick.auto import Task
from rollick.config.curriculum import CurriculumSettings
from rollick.config.evaluation import EvaluationSettings
from rollick.config.machines import MachineSettings
from rollick.config.offline import OfflineSettings
from rollick.config.players import GameSettings
from rollick.envs import EnvSettings, env_name
from rollick.envs.outside import OutsideSettings
from rollick.loading.transfer import StartSettings
from rollick.rewards.settings import RewardSettings
from rollick.settings import Count, Duration, Field, Part, Settings


class LoopSettings(Settings):
    """How long a run trains, and what it writes down."""

    algo: Part = Field(
        "auto", description="An algorithm, such as ppo, dqn or sac, or your own. auto picks for the task."
    )
    task: Task | None = Field(
        None, description="What the probe found, from which settings were chosen. If it is given, there is no probe."
    )
    seed: int = Field(0, ge=0, description="All of the run's randomness is derived from this.")
    steps: Count | None = Field(
        None,
        description="The run's total of decisions by learning seats, rounded up to a whole update. "
        "With no budget at all it is the preset's, or else the run stops by `patience` and `max_time`.",
    )
    episodes: Count | None = Field(None, description="Stop at the first update after this many episodes.")
    time: Duration | None = Field(None, description="Stop at the first update after this much training, such as 10m.")
    target_return: float | None = Field(
        None, description="Stop once this is reached by an evaluation or, with none, by the last 100 episodes' mean."
    )
    patience: Count | None = Field(
        None,
        gt=0,
        description="With no budget, stop once evaluations have not improved for this many steps, "
        "nor in the later half of the run. The default suits the task.",
    )
    max_time: Duration | None = Field(
        None, description="With no budget, stop after this much training at the latest. The default suits the task."
    )
    schedule_steps: Count | None = Field(
        None, gt=0, description="The steps that a schedule in shares of the budget is spread over, if not `steps`."
    )
    report_every: Count | None = Field(
        None, gt=0, description="Steps between reports. The default gives at most 200, and at least 1,000 steps apart."
    )
    checkpoint_every: Count | None = Field(
        None, description="Steps between checkpoints; 0 saves only at the end. The default is every two minutes."
    )
    keep_checkpoints: Count = Field(3, description="How many of the latest checkpoints are kept; 0 keeps all.")
    milestone_every: Count = Field(0, description="Steps between checkpoints that are kept for good; 0 is never.")
    callbacks: list[Part] = Field(
        [], description="Callbacks: arena, export, log_episodes, progress, video or your own."
    )

    engine: Literal["auto", "tape", "eager"] = Field(
        "auto", description="auto uses the tape, and plain PyTorch for a function that cannot be recorded."
    )
    threads: int | None = Field(
        None,
        gt=0,
        description="The most threads that share large products; by default, one for each core that is free. "
        "A number also goes to PyTorch, which otherwise has one thread.",
    )


class PolicyDefaults(RewardSettings, StartSettings):
    """Settings that each policy has beside its algorithm's. At the top of a config they apply to every learner."""


class RunSettings(
    MachineSettings,
    OfflineSettings,
    CurriculumSettings,
    GameSettings,
    PolicyDefaults,
    EvaluationSettings,
    LoopSettings,
    EnvSettings,
):
    outside: OutsideSettings | None = Field(None, description="The spaces of an `Agent`, which sets this itself.")
    policies: dict[str, dict[str, Any]] = Field(
        {}, description="Named policies, each with its seats and any settings of its own."
    )

    @property
    def cores(self) -> int:
        """What is set aside for it among other runs. Alone, it takes what is free."""
        return max(self.threads or 1, self.workers or 1)

    @property
    def name(self) -> str:
        """What the run's folder is called, unless it is given one."""
        return f"{self.algo.name.rpartition(':')[2]}-{'outside' if self.outside else env_name(self)}"
