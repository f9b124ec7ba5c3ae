"""How each class is saved, loaded and drawn. `import rltab` registers this, and imports none of it.

See `core/hooks.py`.
"""

from rltab.core.hooks import register

register("rltab.Storable", save="rltab.io.store.kinds:save")
register(
    "rltab.Policy",
    apply="rltab.io.applying:apply_policy",
    to_csv="rltab.io.policy_table:write_policy",
)
register("rltab.Solution", plot="rltab.report.solutions:plot_solution")
register("rltab.Estimate", plot="rltab.report.fits:plot_estimate")
register("rltab.Inspection", plot="rltab.report.fits:plot_coverage")
register("rltab.ScoreCurve", plot="rltab.report.fits:plot_curve")
register(
    "rltab.Fit",
    save="rltab.offline.stored_fit:save_fit",
    plot="rltab.report.fits:plot_fit",
    page="rltab.report.page:report_page",
    notebook_view="rltab.report.page:notebook_view",
)
register(
    "rltab.Rendered",
    plot_values="rltab.report.boards:plot_values",
    plot_visits="rltab.report.boards:plot_visits",
)
register(
    "rltab.Learned",
    save="rltab.online.stored:save_learned",
    plot="rltab.report.learning:plot_learning",
)
register("rltab.Sweep", plot="rltab.report.sweeps:plot_sweep")
register("rltab.Study", plot="rltab.report.sweeps:plot_study")
register(
    "rltab.Trials",
    save="rltab.experiments.trials.stored:save_trials",
    plot="rltab.report.trials:plot_curves",
)
register(
    "rltab.Comparison",
    save="rltab.report.comparison_folder:save_comparison",
    plot="rltab.report.comparisons:plot_comparison",
    as_text="rltab.report.comparison_tables:text",
    as_markdown="rltab.report.comparison_tables:markdown",
    as_latex="rltab.report.comparison_tables:latex",
)
