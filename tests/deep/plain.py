"""The offline learners as one would first write them: modules, autograd and torch.optim."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def mlp(sizes, rng, dtype=torch.float32):
    layers = []
    for width, following in pairwise(sizes):
        layer = nn.Linear(width, following, dtype=dtype)
        layer.weight.data.copy_(torch.tensor(rng.uniform(-1, 1, (width, following)).T / width**0.5))
        layer.bias.data.copy_(torch.tensor(rng.uniform(-1, 1, following) / width**0.5))
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def plain_q(
    log, algorithm, seed, *, epochs, hidden=(128, 64), batch_size=128, gamma=0.99, epsilon=0.1,
    cql_alpha=1.0, target_update_interval=250, gradient_clip_norm=10.0, features=None,
    available=None, dtype=torch.float32, fused=False,
):  # fmt: skip
    """Return the trained Q and each epoch's mean loss."""
    rng = np.random.default_rng(seed)
    X = torch.tensor(np.eye(log.n_states) if features is None else features, dtype=dtype)
    online = mlp((X.shape[1], *hidden, log.n_actions), rng, dtype)
    target, adam = deepcopy(online), torch.optim.Adam(online.parameters(), 1e-3, fused=fused)
    s, a, t = (torch.tensor(column).long() for column in (log.state, log.action, log.next_state))
    r, on = torch.tensor(log.reward, dtype=dtype), torch.tensor(~log.terminated, dtype=dtype)
    allowed = None if available is None else torch.tensor(available)

    def masked(q, states):
        return q if allowed is None else q.masked_fill(~allowed[states], -torch.inf)

    updates, history = 0, []
    for _ in range(epochs):
        total = 0.0
        for rows in torch.from_numpy(rng.permutation(len(log))).split(batch_size):
            if updates % target_update_interval == 0:
                target.load_state_dict(online.state_dict())
            now, then = s[rows], t[rows]
            with torch.no_grad():
                after = target(X[then])
                if algorithm in ("dqn", "cql"):
                    worth = masked(after, then).amax(1)
                else:
                    worth = after.gather(1, masked(online(X[then]), then).argmax(1, True))[:, 0]
                if algorithm == "expected_sarsa":
                    mean = after.mean(1)
                    if allowed is not None:
                        mean = (after * allowed[then]).sum(1) / allowed[then].sum(1)
                    worth = (1 - epsilon) * worth + epsilon * mean
                y = r[rows] + gamma * on[rows] * worth
            q = online(X[now])
            taken = q.gather(1, a[rows, None])[:, 0]
            loss = functional.huber_loss(taken, y)
            if algorithm == "cql":
                loss = loss + cql_alpha * (masked(q, now).logsumexp(1) - taken).mean()
            adam.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(online.parameters(), gradient_clip_norm)
            adam.step()
            updates, total = updates + 1, total + loss.item() * len(rows)
        history.append(total / len(log))
    return online(X).detach().numpy(), history
