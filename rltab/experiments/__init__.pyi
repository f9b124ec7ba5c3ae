from .compare.result import Comparison as Comparison
from .sweep.result import Study as Study
from .sweep.result import Sweep as Sweep
from .sweep.stored import load_study as load_study
from .sweep.study import bench as bench
from .trials.merging import merge_trials as merge_trials
from .trials.result import Trials as Trials
