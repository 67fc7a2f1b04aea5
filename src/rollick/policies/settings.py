"""The settings that choose a model. Every algorithm's settings inherit them."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from rollick.settings import Field, Part, Settings

BUILT_IN_ENCODERS = ("auto", "flatten", "cnn", "board", "pretrained")

Width = Annotated[int, Field(gt=0)]


class ModelSettings(Settings):
    """The networks of a policy."""

    net_arch: list[Width] | None = Field(
        None,
        description="Widths of the hidden layers; [] is a linear model. "
        "The default is [64, 64], or [] after a CNN or a board encoder that reads the whole observation.",
    )
    critic_arch: list[Width] | None = Field(None, description="The critic's hidden layers, if not those of net_arch.")
    activation: Part = Field(
        "tanh", description="After each hidden layer: tanh, relu, elu, gelu, silu, leaky_relu or your own module."
    )
    init: Literal["orthogonal", "xavier", "torch"] = Field(
        "orthogonal", description="How the built-in layers start. Your own modules keep their own weights."
    )
    encoder: Part = Field(
        "auto", description="What reads the observation: auto, flatten, cnn, board, pretrained or your own module."
    )
    encoder_weights: str | None = Field(None, description="A safetensors file of weights for the encoder.")
    freeze_encoder: bool = Field(False, description="Keep the encoder's weights and statistics as they start.")
    head: Part = Field("linear", description="What scores the actions: linear, parametric, spatial or your own module.")
    normalize_observations: bool = Field(
        True,
        description="Standardise magnitudes by running statistics, and stretch a grid that uses little of its bounds. "
        "It is off by default where encoder_weights fills your own encoder.",
    )
    clip_observations: float = Field(10.0, gt=0, description="The limit of a normalised value, in standard deviations.")
    damp_spikes: bool = Field(
        False,
        description="Shrink a normalised reading that mostly rests at its first value, such as a contact force, "
        "so that its leaps do not drown the others.",
    )
    picture_codes: int | None = Field(
        None,
        ge=0,
        le=256,
        description="Read this many of a picture's lowest values as codes rather than as brightness; 0 is none. "
        "The default depends on its size and bounds.",
    )
    item_width: int = Field(
        32, gt=0, multiple_of=2, description="The width of each item, node or token in its network."
    )
    attention_layers: int = Field(0, ge=0, description="Transformer blocks over the items of a set, before pooling.")
    message_rounds: int = Field(4, ge=0, description="How many edges far a node of a graph hears.")
    compare_goals: bool = Field(
        False, description="A built-in encoder also reads how far each element of achieved_goal is from desired_goal."
    )
    memory: Literal["none", "lstm", "gru"] = Field("none", description="A recurrent layer after the encoder.")
    memory_size: int = Field(256, gt=0, description="The width of the recurrent layer.")
    critic_keys: list[str] = Field([], description="Keys of a Dict observation that only the critic sees.")
    central_critic: bool = Field(
        False, description="The critic also sees the state of the whole world, and which seat it is judging."
    )

    @model_validator(mode="after")
    def _trained_encoders_read_raw_values(self) -> Self:
        """Weights from a file have never met this run's statistics."""
        is_trained = self.encoder_weights and self.encoder.name.lower() not in BUILT_IN_ENCODERS
        if is_trained and "normalize_observations" not in self.model_fields_set:
            vars(self)["normalize_observations"] = False
        return self


class ActorCriticSettings(ModelSettings):
    """The networks of a policy that has an action distribution and a state value."""

    share: Literal["auto", "none", "encoder", "trunk"] = Field(
        "auto",
        description="What actor and critic have in common: nothing, the encoder, or all but their last layers. "
        "auto shares the encoder of a picture.",
    )
    distribution: Part = Field(
        "gaussian", description="For continuous actions: gaussian, symexp, squashed, beta or your own."
    )
    log_std_init: float = Field(
        0.0, ge=-20, le=20, description="The logarithm of a Gaussian's first standard deviation."
    )
    noise_correlation: float = Field(
        0.0, ge=0, lt=1, description="How much a Gaussian's exploration noise resembles that of the step before."
    )
