"""How each class is saved, loaded and drawn. `import rltab` registers this, and imports none of it.

See `core/hooks.py`.
"""

from rltab.core.hooks import register

LOADERS: list[tuple[str, str, str]] = []  # of two for one kind, the later is tried first


def _stored(owner: str, kind: str, declaration: str, marker: str = "") -> None:
    """Name the `Kind` that stores a class. The setting `marker` tells a subclass's folders."""
    register(owner, stored=declaration)
    LOADERS.append((kind, marker, declaration))


_stored("rltab.Log", "log", "rltab.io.store.kinds:LOG")
_stored("rltab.MDP", "model", "rltab.io.store.kinds:MODEL")
_stored("rltab.EstimatedMDP", "model", "rltab.io.store.kinds:COUNTED_MODEL", "reward_range")
_stored("rltab.Policy", "policy", "rltab.io.store.kinds:POLICY")
_stored("rltab.Solution", "solution", "rltab.io.store.kinds:SOLUTION")
_stored("rltab.TunedSolution", "solution", "rltab.offline.fit.stored:TUNED_SOLUTION", "curve")
_stored("rltab.Fit", "fit", "rltab.offline.fit.stored:FIT")
_stored("rltab.AverageSolution", "solution", "rltab.io.store.kinds:AVERAGE_SOLUTION", "criterion")
_stored(
    "rltab.ConstrainedSolution", "solution", "rltab.io.store.kinds:CONSTRAINED_SOLUTION", "budgets"
)
_stored("rltab.Learned", "learned", "rltab.online.stored:LEARNED")
_stored("rltab.Trials", "trials", "rltab.experiments.trials.stored:TRIALS")
_stored("rltab.Comparison", "comparison", "rltab.experiments.compare.stored:COMPARISON")
LOADERS.append(("sweep", "", "rltab.experiments.sweep.stored:read_sweep"))  # `bench` writes it

register("rltab.Storable", save="rltab.io.store.layout:save")
register(
    "rltab.Policy",
    apply="rltab.io.applying:apply_policy",
    to_csv="rltab.io.policy_table:write_policy",
)
register("rltab.Solution", plot="rltab.report.solutions:plot_solution")
register("rltab.Estimate", plot="rltab.report.fits:plot_estimate")
register(
    "rltab.PolicyComparison",
    plot="rltab.report.rivals:plot_rivals",
    as_text="rltab.offline.decisions.text:comparison_text",
)
register("rltab.Inspection", plot="rltab.report.fits:plot_coverage")
register("rltab.ScoreCurve", plot="rltab.report.fits:plot_curve")
register(
    "rltab.Fit",
    plot="rltab.report.fits:plot_fit",
    page="rltab.report.page:report_page",
    notebook_view="rltab.report.page:notebook_view",
)
register(
    "rltab.Rendered",
    plot_values="rltab.report.boards:plot_values",
    plot_visits="rltab.report.boards:plot_visits",
    play="rltab.envs.render.playing:play",
)
register("rltab.ModelEnv", make="rltab.envs.catalogue:make")
register("rltab.Task", instance="rltab.envs.gym.stepped:instance_of_environment")
register("rltab.Learned", plot="rltab.report.learning:plot_learning")
register("rltab.Sweep", plot="rltab.report.sweeps:plot_sweep")
register("rltab.Study", plot="rltab.report.sweeps:plot_study")
register("rltab.Trials", plot="rltab.report.trials:plot_curves")
register(
    "rltab.Comparison",
    plot="rltab.report.comparisons:plot_comparison",
    write_report="rltab.report.comparison_folder:write_report",
    as_text="rltab.report.comparison_tables:text",
    as_markdown="rltab.report.comparison_tables:markdown",
    as_latex="rltab.report.comparison_tables:latex",
)
