# The public names. docs/interface.md describes each.

from .algorithms import Algorithm as Algorithm
from .algorithms.a2c import A2C as A2C
from .algorithms.dqn import DQN as DQN
from .algorithms.dqn import Rainbow as Rainbow
from .algorithms.marwil import BC as BC
from .algorithms.marwil import MARWIL as MARWIL
from .algorithms.ppo import PPO as PPO
from .algorithms.sac import SAC as SAC
from .algorithms.td3 import DDPG as DDPG
from .algorithms.td3 import TD3 as TD3
from .algorithms.trpo import TRPO as TRPO
from .collector.episodes import Episodes as Episodes
from .envs.hierarchy import Goals as Goals
from .errors import EnvError as EnvError
from .errors import RollickError as RollickError
from .errors import StorageError as StorageError
from .errors import UsageError as UsageError
from .evaluation.evaluator import evaluate as evaluate
from .evaluation.results import Evaluation as Evaluation
from .loading.bonuses import load_motivation as load_motivation
from .loading.policies import load as load
from .loading.transfer import compare_weights as compare_weights
from .policies import Policy as Policy
from .rewards.intrinsic import Bonus as Bonus
from .rewards.shaping import Transitions as Transitions
from .settings import exponential as exponential
from .settings import linear as linear
from .settings import piecewise as piecewise
from .tools.arena.arena import arena as arena
from .tools.arena.standings import Standings as Standings
from .tools.export.export import Exported as Exported
from .tools.export.export import export as export
from .tools.identify import AdaptivePlayer as AdaptivePlayer
from .tools.identify import OpponentIdentifier as OpponentIdentifier
from .tools.plots.plot import plot as plot
from .tools.recording.record import Recording as Recording
from .tools.recording.record import record as record
from .tools.video.watch import watch as watch
from .training.callbacks import Callback as Callback
from .training.callbacks import Report as Report
from .training.trainer import Trainer as Trainer
from .tuning.search import Search as Search
from .tuning.search import trainable as trainable
from .tuning.search import tune as tune

__version__: str
