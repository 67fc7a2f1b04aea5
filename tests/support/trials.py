"""An environment for searches."""

import os
from pathlib import Path

from support.toys import Cue


class Moody(Cue):
    """By its `mood`, it works, raises or ends its process. Or it kills the search, unless the file `once` exists."""

    def __init__(self, mood="fine", once=None):
        super().__init__()
        self.mood, self.once, self.steps = mood, once and Path(once), 0

    def step(self, action):
        self.steps += 1
        if self.mood == "raise":
            raise OSError("the simulator hung up")
        if self.mood == "crash":
            os._exit(7)
        if self.mood == "kill" and self.steps == 300 and not self.once.exists():
            self.once.touch()
            os.kill(os.getppid(), 9)
            os._exit(7)
        return super().step(action)
