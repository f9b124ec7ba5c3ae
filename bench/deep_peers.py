"""Runs one peer in the peers' own environment, and prints its seconds and its answer as JSON."""

import json
import sys
import time

import numpy as np
import torch


def d3rlpy_run(file, algorithm, updates, interval=250, seed=0):
    """The file has `state` codes, or else each row's `inputs`."""
    import d3rlpy
    from d3rlpy import algos, models, optimizers

    log = np.load(file)
    X = log["inputs"] if "inputs" in log else np.eye(int(log["n_states"]), dtype=np.float32)
    seen = X if "inputs" in log else X[log["state"]]
    dataset = d3rlpy.dataset.MDPDataset(
        seen, log["action"], log["reward"], log["terminated"], timeouts=log["truncated"]
    )
    kind = {"dqn": algos.DQNConfig, "cql": algos.DiscreteCQLConfig}[algorithm]
    d3rlpy.seed(int(seed))
    learner = kind(
        batch_size=128, learning_rate=1e-3, gamma=0.99, target_update_interval=int(interval),
        encoder_factory=models.VectorEncoderFactory([128, 64]),
        optim_factory=optimizers.AdamFactory(clip_grad_norm=10),
    ).create(device="cpu:0")  # fmt: skip
    learner.build_with_dataset(dataset)
    started = time.process_time()
    for _ in range(int(updates)):  # what `fit` does, less its logging and saving
        learner.update(dataset.sample_transition_batch(128))
    seconds = time.process_time() - started
    Q = [
        learner.predict_value(X, np.full(len(X), action))
        for action in range(log["action"].max() + 1)
    ]
    return seconds, np.transpose(Q).tolist()


def sb3_run(algorithm, steps):
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    steps, network = int(steps), {"net_arch": [100, 100], "activation_fn": torch.nn.ReLU}
    shared = {"learning_rate": 2.5e-4, "seed": 0, "device": "cpu", "policy_kwargs": network}
    envs = make_vec_env("CartPole-v1", 4, seed=0)
    if algorithm == "ppo":
        model = sb3.PPO(
            "MlpPolicy", envs, n_steps=512, batch_size=512, ent_coef=0.01, vf_coef=0.25, **shared
        )
    else:
        model = sb3.DQN(
            "MlpPolicy", envs, buffer_size=300_000, learning_starts=steps // 20, batch_size=256,
            train_freq=1, target_update_interval=steps // 100, exploration_fraction=0.35,
            exploration_final_eps=0.01, **shared,
        )  # fmt: skip
    started = time.process_time()
    model.learn(steps)
    seconds = time.process_time() - started
    return seconds, [model.num_timesteps, float(evaluate_policy(model, envs, 10)[0])]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps({"d3rlpy": d3rlpy_run, "sb3": sb3_run}[sys.argv[1]](*sys.argv[2:])))
