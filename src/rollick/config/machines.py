"""Settings for the machines that a run uses."""

from typing import Any, Literal, Self

from pydantic import model_validator

from rollick.errors import UsageError
from rollick.settings import Count, Duration, Field, Settings


class MachineSettings(Settings):
    """Devices and clusters."""

    device: Literal["cpu", "auto", "cuda", "mps"] = Field(
        "cpu", description="Where networks learn. auto takes a CUDA GPU if there is one and a network is large."
    )
    precision: Literal["float32", "bf16"] = Field(
        "float32", description="With bf16, convolutional networks compute in bfloat16. Weights stay in float32."
    )
    collectors: Count = Field(0, description="How many Ray actors share the n_envs copies; 0 plays them here.")
    ray: str | None = Field(
        None,
        description="The cluster for collectors or a search: local starts one, auto finds the one that this machine "
        "is in, and HOST:PORT names its head. Collectors default to local.",
    )
    ray_runtime_env: dict[str, Any] = Field(
        {}, description="Ray's runtime_env, which brings your code and packages to the nodes: {working_dir: .}"
    )
    ray_timeout: Duration = Field(300, gt=0, description="How long to wait for a cluster to find room for collectors.")
    collector_cpus: float = Field(1.0, ge=0, description="The cores that Ray sets aside for each collector.")
    collector_gpus: float = Field(0.0, ge=0, description="The GPUs that it sets aside for each one's environments.")
    sync_every: Count = Field(
        32, gt=0, description="With a replay buffer: the steps that each remote copy plays before it gets new weights."
    )
    remote_evaluation: bool = Field(False, description="Evaluate on a collector, so that no environment is made here.")

    @model_validator(mode="after")
    def _remote_evaluation_needs_collectors(self) -> Self:
        if self.remote_evaluation and not self.collectors:
            raise UsageError("remote_evaluation has no effect without collectors. Add collectors=N, or leave it out.")
        return self
