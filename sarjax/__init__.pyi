from . import models as models
from . import ops as ops
from .chips import Chips as Chips
from .config import load_config as load_config
from .config import override as override
from .data.reading import read as read
from .data.simulator import simulate as simulate
from .errors import SarjaxError as SarjaxError
from .experiments.compare import compare as compare
from .experiments.crossval import crossval as crossval
from .experiments.estimator import Estimator as Estimator
from .experiments.evaluate import evaluate as evaluate
from .experiments.sweep import sweep as sweep
from .experiments.train import train as train
from .inference.detect import detect as detect
from .inference.match import match as match
from .inference.predict import embed as embed
from .inference.predict import iter_predictions as iter_predictions
from .inference.predict import predict as predict
from .registry import register as register
from .reports.comparison_table import comparison_table as comparison_table
from .runs.loading import load as load
from .scene.simulator import simulate_scene as simulate_scene

__version__: str
