"""What a search is to do: the `search` section of a config, checked against the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rollick.config.config import Config, make_config, refuse_options, with_algorithm_spelled_out, with_task
from rollick.config.fitting import AUTO
from rollick.errors import UsageError
from rollick.settings import Count, Duration, Field, Settings
from rollick.settings.messages import SettingError
from rollick.tuning.space import Space, Values, with_values

_USUAL_TRIALS = 50
_USUAL_POPULATION = 8
_NOT_SEARCHABLE = ("seed", "episodes", "time", "collectors", "ray", "ray_runtime_env")


class Scoring(Settings):
    """How a trial is measured."""

    seeds: Count = Field(2, gt=0, description="Runs per trial. Its score is their mean.")
    checks: Count = Field(4, gt=0, description="Evaluations of a trial, evenly spaced. The last is its score.")
    metric: str = Field("mean_return", description="The figure of an evaluation that is to be made large.")


class SearchSettings(Scoring):
    """The `search` section of a config."""

    space: dict[str, Any] | None = Field(None, description="The settings to vary. The default is the algorithm's.")
    trials: Count | None = Field(
        None,
        gt=0,
        description="Trials besides the config as it stands. The default is each point of a pure grid, "
        f"as many as `time` allows, or else {_USUAL_TRIALS}; for pbt it is {_USUAL_POPULATION}.",
    )
    time: Duration | None = Field(None, gt=0, description="No trial starts after this long, such as 10m.")
    scheduler: Literal["asha", "pbt", "none"] = Field(
        "asha", description="asha stops the worse trials early; pbt replaces them with copies of the better ones."
    )
    jobs: Count | None = Field(None, gt=0, description="Trials at once. The default is as many as there are cores for.")


@dataclass(frozen=True)
class Plan:
    #: What every trial starts from.
    settings: dict[str, Any]
    config: Config
    search: SearchSettings
    space: Space

    @property
    def trials(self) -> float:
        """How many there are besides the first."""
        search, grid = self.search, self.space.grid()
        if search.trials is not None:
            return search.trials
        if all(dimension.kind == "grid" for dimension in self.space.values()):
            return len(grid)
        if search.scheduler == "pbt":
            return max(_USUAL_POPULATION, len(grid))
        return float("inf") if search.time else max(_USUAL_TRIALS, len(grid))

    @property
    def cores(self) -> int:
        """What one trial uses."""
        return self.config.run.cores

    def to_data(self) -> dict[str, Any]:
        return self.settings | {"search": self.search.to_data() | {"space": self.space.to_data()}}


def make_plan(given: Mapping[str, Any], trust: bool = False) -> Plan:
    refuse_options(given)
    settings = with_algorithm_spelled_out(given)
    try:
        search = SearchSettings.model_validate(settings.pop("search", None) or {})
    except SettingError as error:
        raise error.under("search") from None
    if settings.get("algo", AUTO) == AUTO:  # the trials must all be of one algorithm
        settings["algo"] = make_config(settings, trust=trust).run.algo.name
    config = make_config(settings, trust=trust)
    run = config.run
    if run.env is None:
        raise UsageError("A search scores its trials in an environment. Name one, such as CartPole-v1.")
    if run.time is not None or run.episodes is not None:
        raise UsageError("A trial's budget is `steps`, not time or episodes. To limit the search, give search.time.")
    if run.cost_limit and search.metric == "mean_return":
        raise UsageError(
            "cost_limit does not combine with a search for the highest mean_return, which a trial would win by "
            "breaking the limit. Put a penalty into the reward instead, or name another search.metric."
        )
    if run.collectors:
        raise UsageError("collectors does not combine with a search, which spreads whole trials. Leave it out.")
    if search.scheduler == "pbt" and (run.ray is None or search.time is not None):
        raise UsageError("search.scheduler=pbt runs on Ray, to the end of `steps`. Give --ray local, and no --time.")
    space = Space.default(type(config.algorithm), settings) if search.space is None else Space.parse(search.space)
    if not space:
        raise UsageError("There is nothing to search. Give search.space, as in {gamma: {choice: [0.9, 0.99]}}.")
    _check_values(settings, space, trust)
    # Where the search runs is nothing that a trial, or the winner's config, should know.
    settings = {name: value for name, value in settings.items() if name not in ("ray", "ray_runtime_env")}
    settings = with_task(settings | {"steps": run.steps or config.default_steps}, trust=trust)
    plan = Plan(settings, make_config(settings, trust=trust), search, space)
    if plan.trials < (points := len(space.grid())):
        raise UsageError(f"The grid has {points:,} points, and search.trials is only {plan.trials:,}. Raise it.")
    return plan


def _check_values(settings: Mapping[str, Any], space: Space, trust: bool) -> None:
    """Refuse a value that fits neither the config nor the ends of the space. Rarer misfits only fail their trials."""

    def problem(values: Values) -> UsageError | None:
        try:
            make_config(with_values(settings, values), trust=trust)
        except UsageError as error:
            return error
        return None

    ends = [{name: dimension.at(share) for name, dimension in space.items()} for share in (0, 1)]
    for name, dimension in space.items():
        if name in _NOT_SEARCHABLE:
            raise UsageError(f"search.space.{name}: This cannot be searched. Give it one value, outside the search.")
        for value in dimension.examples():
            if (error := problem({name: value})) and all(problem(end | {name: value}) for end in ends):
                raise UsageError(f"search.space.{name} cannot be {value!r}. {error}")
