"""A data set beside a run that plays."""

from collections.abc import Iterator
from typing import Any

from rollick.activity import working
from rollick.algorithms.off_policy import OffPolicyLearner
from rollick.config.config import Config
from rollick.datasets.buffer import RecordedReplay
from rollick.datasets.checks import Rows
from rollick.datasets.loader import Selection, checksum
from rollick.policies import Policy
from rollick.seeds import derive
from rollick.training.callbacks import Callback
from rollick.training.recorded import RecordedEpisodes, refuse_changed
from rollick.training.roster import Roster


class HalfRecorded(Callback):
    """Has each learner draw half of every batch from the recorded episodes of its seats."""

    state_key = "HalfRecorded"

    def __init__(self, config: Config, roster: Roster) -> None:
        recorded, seats = RecordedEpisodes(config), list(roster.seats)
        self._lines = ["half of each batch is recorded", *recorded.describe()]
        self._checksums: dict[str, int] = {}
        self._buffers: dict[str, RecordedReplay] = {}
        for player in roster.learning:
            name, learner = player.name, player.learner
            assert isinstance(learner, OffPolicyLearner)
            selection = recorded.selection(recorded.of_seats({seats[n] for n in player.seats}, seats), learner.policy)
            episodes = self._counted(name, recorded, selection, learner.policy, fresh=not roster.resumed)
            rows, seed = int(selection.lengths.sum()) + len(selection), derive(config.run.seed, "recorded", name)
            with working("Checking the recorded steps"):
                self._buffers[name] = RecordedReplay(learner.lanes, episodes, rows, seed)
            learner.mix_in(self._buffers[name])

    def describe(self) -> list[str]:
        return self._lines

    def state_dict(self) -> dict[str, Any]:
        streams = {name: buffer.stream.copy() for name, buffer in self._buffers.items()}
        return {"checksums": dict(self._checksums), "streams": streams}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        refuse_changed(state["checksums"], self._checksums)
        for name, buffer in self._buffers.items():
            buffer.stream[:] = state["streams"][name]

    def _counted(
        self, name: str, recorded: RecordedEpisodes, selection: Selection, policy: Policy, fresh: bool
    ) -> Iterator[Rows]:
        """The episodes, each of which is added to the checksum and, in a `fresh` run, to the normaliser."""
        for rows in recorded.checked(selection, policy, needs_rewards=True):
            self._checksums[name] = checksum(rows, self._checksums.get(name, 0))
            if fresh:
                policy.inputs.update({key: values[rows.decisions] for key, values in rows.columns.items()})
            yield rows
