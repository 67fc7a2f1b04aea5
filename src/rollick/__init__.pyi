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
from .cluster.search import Search as Search
from .cluster.search import trainable as trainable
from .cluster.search import tune as tune
from .errors import EnvError as EnvError
from .errors import RollickError as RollickError
from .errors import StorageError as StorageError
from .errors import UsageError as UsageError
from .motivation import Bonus as Bonus
from .policies import Policy as Policy
from .settings import exponential as exponential
from .settings import linear as linear
from .settings import piecewise as piecewise
from .tools.arena import arena as arena
from .tools.export import Exported as Exported
from .tools.export import export as export
from .tools.identify import AdaptivePlayer as AdaptivePlayer
from .tools.identify import OpponentIdentifier as OpponentIdentifier
from .tools.plots import plot as plot
from .tools.record import Recording as Recording
from .tools.record import record as record
from .tools.standings import Standings as Standings
from .tools.watch import watch as watch
from .training.callbacks import Callback as Callback
from .training.callbacks import Report as Report
from .training.episodes import Episodes as Episodes
from .training.evaluation.evaluator import evaluate as evaluate
from .training.evaluation.results import Evaluation as Evaluation
from .training.games.hierarchy import Goals as Goals
from .training.saving.bonuses import load_motivation as load_motivation
from .training.saving.policies import load as load
from .training.saving.transfer import compare_weights as compare_weights
from .training.shaping import Transitions as Transitions
from .training.trainer import Trainer as Trainer

__version__: str
