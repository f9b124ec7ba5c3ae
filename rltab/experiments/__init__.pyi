from .stored_sweep import load_study as load_study
from .study import bench as bench
from .sweep_result import Study as Study
from .sweep_result import Sweep as Sweep
from .sweeping import sweep as sweep
from .trial.result import Trials as Trials
from .trial.result import merge_trials as merge_trials
from .trial.running import trials as trials
