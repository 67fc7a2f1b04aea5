"""Settings for evaluation during a run."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from rollick.envs.cases import Cases
from rollick.envs.settings import EnvReference
from rollick.errors import UsageError, unknown
from rollick.settings import Count, Field, Part, Settings

LONGEST_EPISODE = 30_000


class EvaluationSet(Settings):
    """A variant of the run's environment, or another one, in which its policies are also evaluated."""

    env: EnvReference | None = Field(None, description="Another environment. It gets none of the run's `env_kwargs`.")
    env_kwargs: dict[str, Any] = Field({}, description="Arguments for the environment, over the run's.")
    wrappers: tuple[Part, ...] | None = Field(None, description="Wrappers in place of the run's.")
    max_episode_steps: Count | None = Field(None, gt=0, description="A time limit in place of the run's.")
    cases: Cases | None = Field(None, description="Seeds or reset options in place of the run's. Each is played once.")
    episodes: Count | None = Field(None, gt=0, description="Episodes in an evaluation, if not `eval_episodes`.")


def _as_set(value: Any) -> Any:
    return {"env": value} if isinstance(value, str) else value


class EvaluationSettings(Settings):
    """When and how a run's policies are evaluated."""

    eval_every: Count = Field(0, description="Steps between evaluations; 0 is never.")
    baseline: Part | None = Field(
        None, description="What you use today: a function, a class or a run. The verdict compares the agent with it."
    )
    eval_share: float = Field(
        0.1,
        ge=0,
        le=1,
        description="The most steps, as a share of training's, for the evaluations that end a run with no budget "
        "and keep a late collapse from being loaded. With 0 there are none, and the latest policy is always loaded.",
    )
    head_start: bool = Field(True, description="Whether learning starts from the baseline, if there is one.")
    eval_episodes: Count = Field(10, gt=0, description="Episodes in an evaluation.")
    eval_deterministic: bool | None = Field(
        None, description="Evaluate with the best actions. By default only a policy that plays by chance does not."
    )
    eval_max_steps: Count = Field(
        LONGEST_EPISODE, gt=0, description="An evaluation cuts off an episode that lasts this long, and says so."
    )
    eval_sets: dict[str, Annotated[EvaluationSet, BeforeValidator(_as_set)]] = Field(
        {},
        description="Further environments to evaluate in, by name: each an id, or its `env`, `env_kwargs` and so on.",
    )
    validation_set: str | None = Field(
        None, description="The evaluation set that the best checkpoint, early stopping and a search follow."
    )
    test_set: str | None = Field(None, description="The evaluation set that is not played until training has ended.")

    def cap(self, length: int) -> int:
        """The steps after which to cut off a player that may wander for ever, where others end within `length`."""
        return min(self.eval_max_steps, max(1000, 10 * length))

    @model_validator(mode="after")
    def _roles_name_sets(self) -> Self:
        for role in ("validation_set", "test_set"):
            if (name := getattr(self, role)) is not None and name not in self.eval_sets:
                raise unknown(f"evaluation set for {role}", name, self.eval_sets)
        if self.test_set is not None and self.test_set == self.validation_set:
            raise UsageError("The test set would choose the policy that it tests. Give validation_set another set.")
        return self
