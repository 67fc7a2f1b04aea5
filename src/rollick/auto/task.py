"""A task as a short probe finds it: all that the choice of settings may know."""

from typing import Literal

from rollick.settings import Count, Field, Settings


class Task(Settings):
    """Spaces, episodes and the cost of a step. It holds no name."""

    seats: Count = Field(1, gt=0, description="The agents in one copy of the environment.")
    turns: bool = Field(False, description="Whether they act one at a time.")
    rivals: bool = Field(False, description="Whether they are two with the same spaces, and one wins what one loses.")
    open_board: bool = Field(
        False, description="Whether it has turns, one choice in each, and is known to hide nothing."
    )
    zero_sum: bool = Field(False, description="Whether they are several, and some win just what the others lose.")
    perfect_information: bool | None = Field(None, description="Whether the game hides nothing, if that is known.")
    inputs: Count = Field(1, description="The numbers in an observation.")
    unit_range: bool = Field(False, description="Whether all of them lie from 0 to 1.")
    pictures: Literal["none", "board", "screen"] = Field("none", description="The largest kind of picture in it.")
    items: bool = Field(False, description="Whether it has a row of numbers for each action, of which some are legal.")
    sets: bool = Field(False, description="Whether it has a set, a graph or a text.")
    categories: Count = Field(0, description="The options of all discrete actions together.")
    continuous: Count = Field(0, description="The continuous actions.")
    bounded: bool = Field(True, description="Whether those have bounds.")
    limit: Count | None = Field(None, description="The steps at which an episode is cut off, if that is known.")
    length: Count | None = Field(None, description="The steps of the longest episode of random play, if any ended.")
    ending: Literal["cut", "fixed", "early"] = Field(
        "cut", description="Episodes are cut off, or truly end: always at the same step, or as the play decides."
    )
    sparse: bool = Field(False, description="Whether random play hardly ever changed the reward or ended an episode.")
    paid_at_end: bool = Field(False, description="Whether episodes differ mostly by the reward of their last step.")
    goals: bool = Field(False, description="Whether it can say what a step would have earned under another goal.")
    blind: bool = Field(False, description="Whether the observation never changed, as in a bandit.")
    copies: Count | None = Field(1, gt=0, description="The copies that play side by side; none is any number.")
    compiled: bool = Field(False, description="Whether it runs without Python.")
    cost: float | None = Field(None, ge=0, description="Seconds per step. With a budget in steps it is not measured.")

    @property
    def horizon(self) -> int | None:
        """How long an episode of good play may last, as far as that is known."""
        return self.limit if self.ending == "early" else self.length or self.limit
