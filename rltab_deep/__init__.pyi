from .errors import DivergenceError as DivergenceError
from .loading import load as load
from .offline.comparison import Comparison as Comparison
from .offline.comparison import benchmark as benchmark
from .offline.network_policy import NetworkPolicy as NetworkPolicy
from .offline.trained import Trained as Trained
from .offline.trained import TrainedOnColumns as TrainedOnColumns
from .offline.training import train as train
from .online.agent import Agent as Agent
from .online.agent import train_online as train_online

__version__: str
