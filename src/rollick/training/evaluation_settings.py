"""Settings for evaluation during a run."""

from rollick.settings import Count, Field, Settings

LONGEST_EPISODE = 30_000


class EvaluationSettings(Settings):
    """When and how a run's policies are evaluated."""

    eval_every: Count = Field(0, description="Steps between evaluations; 0 is never.")
    eval_episodes: Count = Field(10, gt=0, description="Episodes in an evaluation.")
    eval_deterministic: bool = Field(True, description="Evaluate with exploration off.")
    eval_max_steps: Count = Field(
        LONGEST_EPISODE, gt=0, description="An evaluation cuts off an episode that lasts this long, and says so."
    )
