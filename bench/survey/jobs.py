"""What is timed. To add a function or a command, add a line to one of the tables.

A function's entry takes its input and a scratch folder, prepares untimed, and returns the call.
"""

import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import rltab
from bench.survey.inputs import LOAN_COLUMNS, loans
from rltab import envs
from rltab.ope.evaluate import METHODS


def on_model(function, **more):
    return lambda case, _: partial(function, case.mdp, **case.settings, **more)


def on_log(function, **more):
    return lambda case, _: partial(function, case.log, **case.settings, **more)


def with_policy(function, source, **more):
    return lambda case, _: partial(
        function, getattr(case, source), case.policy, **case.settings, **more
    )


def from_arrays(case, _):
    log = case.log
    columns = log.state, log.action, log.reward, log.next_state
    return partial(rltab.Log.from_arrays, *columns, terminated=log.terminated, episode=log.episode)


def read_log(suffix):
    def prepare(case, folder):
        rltab.write_log(case.log, path := folder / f"log.{suffix}")
        return partial(rltab.read_log, path)

    return prepare


def read_policy(case, folder):
    rltab.solve(case.log).policy.to_csv(path := folder / "policy.csv")
    return partial(rltab.read_policy, path)


def save_and_load(case, folder):
    solution = rltab.solve(case.log)
    return lambda: rltab.load(solution.save(folder / "solution", overwrite=True))


def observational(case, _):
    log = rltab.read_log(case.log.to_frame().drop(columns="propensity"))
    return partial(rltab.fit, log, **case.settings)


def on_a_budget(case, _):
    """The first action may be taken about half as often as a uniform logger takes it."""
    budget = 0.5 * min(case.steps, 100) / case.mdp.n_actions
    costs = {case.log.action_labels[0]: 1}
    return partial(rltab.fit, case.log, action_cost=costs, budget=budget, **case.settings)


def comparing(case, _):
    policies = {"near": case.policy, "first": np.zeros(case.mdp.n_states, int)}
    return partial(rltab.compare_policies, case.log, policies, **case.settings)


def applying(case, _):
    return partial(rltab.solve(case.log).policy.apply, case.log.to_frame()[["state"]])


def learning(name):
    def prepare(case, _):
        return partial(rltab.learn, case.mdp, name, steps=20_000, max_steps=200, seed=0)

    return prepare


def scores(scale):
    rng, trials = np.random.default_rng(0), max(5, count(100, scale))
    return {f"algorithm {i}": rng.normal(i / 4, 1, (trials, 8)) for i in range(6)}


# On every kind of input, given as a `Case`.
ON_CASES = {
    "MDP": lambda case, _: partial(rltab.MDP, case.mdp.P, case.mdp.R),
    "simulate": lambda case, _: case.simulate,
    "bellman": lambda case, _: partial(rltab.bellman, case.mdp, np.zeros(case.mdp.n_states)),
    "solve": on_model(rltab.solve),
    "value_iteration": on_model(rltab.value_iteration),
    "policy_iteration": on_model(rltab.policy_iteration),
    "modified_policy_iteration": on_model(rltab.modified_policy_iteration),
    "evaluate_policy": with_policy(rltab.evaluate_policy, "mdp"),
    "occupancy": with_policy(rltab.occupancy, "mdp"),
    "Log.from_arrays": from_arrays,
    "Log.to_frame": lambda case, _: case.log.to_frame,
    "write_log": lambda case, at: partial(rltab.write_log, case.log, at / "a.csv", overwrite=True),
    "read_log csv": read_log("csv"),
    "read_log parquet": read_log("parquet"),
    "read_policy": read_policy,
    "save, load": save_and_load,
    "inspect": lambda case, _: partial(rltab.inspect, case.log),
    "estimate_model": lambda case, _: partial(rltab.estimate_model, case.log),
    "solve a log": on_log(rltab.solve),
    "lcb_vi": on_log(rltab.lcb_vi, cb=0.01),
    "lcb_vi auto": on_log(rltab.lcb_vi),
    "spibb": on_log(rltab.spibb),
    "behaviour_cloning": on_log(rltab.behaviour_cloning),
    "doubly_robust": with_policy(rltab.doubly_robust, "log"),
    **{
        f"evaluate {method}": with_policy(rltab.evaluate, "log", method=method)
        for method in METHODS
        if method not in ("model", "dr")  # as "auto" and doubly_robust
    },
    "evaluate bootstrap": with_policy(rltab.evaluate, "log", interval="bootstrap", resamples=200),
    "fit": on_log(rltab.fit),
    "fit observational": observational,
    "fit baseline": lambda case, _: partial(
        rltab.fit, case.log, baseline=case.policy, **case.settings
    ),
    "fit budget": on_a_budget,
    "compare_policies": comparing,
    "apply": applying,
    "solve_soft": lambda case, _: partial(rltab.solve_soft, case.mdp),
    "solve_robust": lambda case, _: partial(rltab.solve_robust, case.mdp, radius=0.1),
    **{f"learn {name}": learning(name) for name in ("q-learning", "sarsa", "ac", "nactd", "ppo")},
}


def side(scale):
    return max(3, round(100 * scale**0.5))


def count(usual, scale):
    return max(2, round(usual * scale))


def field(scale):
    return envs.GridWorld((side(scale), side(scale)))


def gymnasium_lake(scale):
    return gymnasium.make("FrozenLake-v1", desc=generate_random_map(side(scale / 10), 0.9, 0))


def stepping(scale, _):
    env = envs.FrozenLake()

    def run():
        env.reset(seed=0)
        for step in range(count(10_000, scale)):
            if any(env.step(step % 4)[2:4]):
                env.reset()

    return run


def saving_a_fit(scale, folder):
    mdp = envs.models.random_mdp(count(1000, scale), ending=0.05)
    found = rltab.fit(rltab.simulate(mdp, episodes=count(1000, scale), seed=0))
    return partial(found.save, folder / "fit", overwrite=True)


def on_loans(function, **more):
    def prepare(scale, _):
        table = loans(scale)
        given = {name: each(table) if callable(each) else each for name, each in more.items()}
        return lambda: function(rltab.read_log(table, **LOAN_COLUMNS), **given)

    return prepare


def by_score(table):
    return (table.score > 600).map({True: "raise", False: "hold"})


def applying_rules(scale, _):
    return partial(rltab.fit(loans(0.1), **LOAN_COLUMNS).policy.apply, loans(scale))


def queue(scale):
    return envs.models.queue(max(9, count(10_000, scale)))


# On inputs of their own, given the scale.
ON_SCALES = {
    "GridWorld": lambda scale, _: lambda: field(scale).mdp,
    "Maze": lambda scale, _: lambda: envs.Maze((side(scale), side(scale))).mdp,
    "step": stepping,
    "from_gymnasium": lambda scale, _: partial(envs.from_gymnasium, gymnasium_lake(scale)),
    "collect": lambda scale, _: partial(
        envs.collect, envs.FrozenLake(), episodes=count(500, scale), seed=0
    ),
    "policy_statistics": lambda scale, _: partial(
        envs.policy_statistics, env := field(scale), rltab.solve(env.mdp, gamma=1)
    ),
    "sweep": lambda scale, _: partial(rltab.sweep, envs.FrozenLake(), runs=count(10, scale)),
    "Fit.save": saving_a_fit,
    "raw fit": on_loans(rltab.fit),
    "raw fit subgroups": on_loans(rltab.fit, baseline=by_score, subgroups=["owner", "income"]),
    "raw fit budget": on_loans(rltab.fit, action_cost={"raise": 1}, budget=0.1),
    "raw evaluate": on_loans(rltab.evaluate, policy=by_score),
    "raw compare_policies": on_loans(
        rltab.compare_policies, policies=lambda table: {"mine": by_score(table), "all": "raise"}
    ),
    "raw apply": applying_rules,
    "solve_average": lambda scale, _: partial(rltab.solve_average, queue(scale)),
    "solve_constrained": lambda scale, _: partial(
        rltab.solve_constrained, mdp := queue(scale), cost=np.indices(mdp.R.shape)[1], budget=20
    ),
    "learn on features": lambda scale, _: partial(
        rltab.learn, "acrobot_d", "sarsa", steps=count(20_000, scale), seed=0
    ),
    "trials": lambda scale, _: partial(rltab.trials, "all", ["gw5s"], trials=count(10, scale)),
    "compare": lambda scale, _: partial(rltab.compare, scores(scale)),
    "compare by pbp": lambda scale, _: partial(rltab.compare, scores(scale), interval="pbp"),
}


def command(words):
    return [sys.executable, "-m", "rltab", *words.split()]


def write_inputs(case, folder):
    """Write what the commands read, and return the names that they may use."""
    rltab.write_log(case.log, folder / "log.csv")
    rltab.solve(case.log).policy.to_csv(folder / "policy.csv")
    loans(case.scale).to_csv(folder / "loans_log.csv", index=False)
    table = [
        f"{name},{environment},{score}"
        for name, runs in scores(case.scale).items()
        for (_, environment), score in np.ndenumerate(runs)
    ]
    (folder / f"scores{side(case.scale)}.csv").write_text(
        "\n".join(["algorithm,env,score", *table])
    )
    return {"side": side(case.scale), "episodes": count(2000, case.scale)}


def write_results(folder):
    """Write what the commands of one size read."""
    subprocess.run(command("bench quick --out-root study"), cwd=folder, capture_output=True)


LOANS = "--state score income debt branch owner --action limit --reward margin --one-step"
# Each runs in a new process. One that holds neither log.csv nor a {name} runs at one size only.
COMMANDS = (
    "--help",
    "demo lake --episodes {episodes}",
    "inspect log.csv",
    "fit log.csv",
    "fit log.csv --out result --overwrite",
    "evaluate log.csv policy.csv",
    "evaluate log.csv policy.csv always:wait uniform",
    "apply policy.csv log.csv --out scored.csv --overwrite",
    f"fit loans_log.csv {LOANS} --out rules --overwrite",
    "apply rules loans_log.csv --out scored.csv --overwrite",
    f"fit loans_log.csv --action-cost raise=1 --budget 0.1 {LOANS}",
    "solve grid:{side}",
    "generate --episodes {episodes} --out lake.csv --overwrite",
    "trials -a q-learning -e gw5s --trials {episodes} --out runs --overwrite",
    "compare scores{side}.csv",
    "bench quick --out-root again",
    "plot study --out study.png --overwrite",
    "metrics study",
)

# Each runs with no compiled kernels, and then again.
FIRST_CALLS = (
    "demo",
    "solve small",
    "fit log.csv",
    "trials -a all -e gw5s --trials 2 --out few --overwrite",
)
