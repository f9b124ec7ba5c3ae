"""Targets and losses by hand, and every written-out derivative against autograd."""

import math

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import rltab
import rltab_deep
from rltab_deep import losses
from rltab_deep.networks import Networks
from rltab_deep.online.policies import TRPO, Softmax, conjugate_gradient, objective
from rltab_deep.online.rollouts import Batch
from rltab_deep.optimisers import clip_each

CPU, DOUBLE = torch.device("cpu"), torch.float64


def doubles(values):
    return torch.tensor(values, dtype=DOUBLE)


def random(*shape, seed=0):
    return doubles(np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize(
    ("algorithm", "available", "expected"),
    [
        ("dqn", [1, 1, 1], 6),
        ("cql", [1, 1, 1], 6),
        ("double_dqn", [1, 1, 1], 2),
        ("expected_sarsa", [1, 1, 1], 0.7 * 2 + 0.3 * 3),
        ("dqn", [1, 1, 0], 2),
        ("double_dqn", [1, 0, 1], 1),
        ("expected_sarsa", [1, 0, 1], 0.7 * 1 + 0.3 * 3.5),
    ],
)
def test_bootstraps_by_hand(algorithm, available, expected):
    target, online = doubles([[[1, 2, 6]]]), doubles([[[4, 5, 0]]])
    log_mask = losses.log_mask_of(torch.tensor([[available]]).bool(), DOUBLE)
    worth = losses.next_state_values(algorithm, target, log_mask, 0.3)
    if algorithm in losses.ONLINE_TARGETS:
        worth = losses.greedy_targets(worth, online, log_mask, torch.tensor([[0]]))
    assert worth.item() == pytest.approx(expected)


def test_huber_and_cql_losses_by_hand():
    q, pair, half = doubles([[[0, math.log(3)]]]), torch.tensor([[0, 0]]), doubles([0.5, 0.5])
    loss, slope = losses.regression_loss(q, pair, doubles([[0.5, -3]]), half, huber=True)
    assert loss.item() == pytest.approx((0.125 + 2.5) / 2)
    assert slope.ravel().tolist() == pytest.approx([(-0.5 + 1) / 2, 0])
    loss, slope = losses.regression_loss(q, pair, doubles([[0.5, -3]]), half, huber=False)
    assert (loss.item(), slope[0, 0, 0].item()) == pytest.approx(((0.125 + 4.5) / 2, 1.25))
    loss, slope = losses.cql_penalty(q, None, pair, half)
    assert loss.item() == pytest.approx(math.log(4))
    assert slope.ravel().tolist() == pytest.approx([-0.75, 0.75])


def by_autograd(networks, flat, inputs):
    if inputs.ndim == 2:
        inputs = torch.eye(networks.sizes[0], dtype=DOUBLE)[inputs]
    for depth, (weight, bias) in enumerate(networks.like(flat).layers):
        inputs = (inputs.relu() if depth else inputs) @ weight + bias
    return inputs


@pytest.mark.parametrize("inputs", [torch.tensor([[4, 0, 2], [1, 2, 3]]), random(2, 3, 5)])
def test_derivatives_match_autograd(inputs):
    networks = Networks.drawn((5, 7, 6, 3), np.random.default_rng(0).spawn(2), CPU, DOUBLE)
    trace, slope, along = networks.forward(inputs), random(2, 3, 3), random(*networks.flat.shape)
    gradient = networks.like()
    networks.backward(trace, slope, gradient)

    def outputs(flat):
        return by_autograd(networks, flat, inputs)

    expected = torch.autograd.functional.vjp(outputs, networks.flat, slope)
    torch.testing.assert_close((trace[-1], gradient.flat), expected)
    _, change = torch.autograd.functional.jvp(outputs, networks.flat, along)
    torch.testing.assert_close(networks.tangent(trace, networks.like(along)), change)


def test_each_run_is_clipped_alone():
    gradients = doubles([[30, 40], [0.3, 0.4]])
    clip_each(gradients, 10)
    torch.testing.assert_close(gradients, doubles([[6, 8], [0.3, 0.4]]))


def test_policy_objectives_by_hand():
    """The ratios are 2 and 0.5, and the advantages 1 and -1."""
    policy = Softmax.of(doubles([[[0, 0]]]), None)
    old, pair = doubles([[0.25, 1]]).log(), torch.tensor([[0, 1]])
    batch = Batch(None, None, doubles([[[1]]]), None, pair, old, doubles([[1, -1]]), None)
    assert objective("trpo", policy, batch, 0)[0].item() == pytest.approx(0.75)
    assert objective("ppo", policy, batch, 0, 0.2)[0].item() == pytest.approx(0.2)
    assert objective("npg", policy, batch, 0.1)[0].item() == pytest.approx(0.1 * math.log(2))
    other = Softmax.of(doubles([[[0, math.log(3)]]]), None)
    assert policy.divergence(other, batch.share) == pytest.approx(math.log(4 / 3) / 2)


@pytest.mark.parametrize(("algorithm", "clip"), [("npg", None), ("trpo", None), ("ppo", 0.2)])
def test_policy_slopes_match_autograd(algorithm, clip):
    logits, place = random(1, 3, 4).requires_grad_(), torch.arange(12) % 3
    action, old, gain = torch.arange(12) // 4, random(1, 12) / 2 - 1, random(1, 12, seed=1)
    log_mask = doubles([0, 0, 0, -math.inf]).expand(1, 3, 4)
    chances = torch.distributions.Categorical(logits=logits[0, place, :3])
    ratio = (chances.log_prob(action) - old).exp()
    terms = {
        "npg": chances.log_prob(action) * gain,
        "trpo": ratio * gain,
        "ppo": torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain),
    }
    expected = terms[algorithm].mean() + 0.3 * chances.entropy().mean()
    share, pair = doubles([[[1 / 3]] * 3]), (4 * place + action)[None]
    batch = Batch(None, log_mask, share, None, pair, old, gain, None)
    found = objective(algorithm, Softmax.of(logits.detach(), log_mask), batch, 0.3, clip)
    torch.testing.assert_close(found, (expected.detach(), *torch.autograd.grad(expected, logits)))


def test_the_fisher_product_is_the_hessian_of_the_kl_and_is_inverted():
    learner = TRPO.__new__(TRPO)
    learner.actor = actor = Networks.drawn((3, 4, 2), [np.random.default_rng(0)], CPU, DOUBLE)
    learner.settings = type("Settings", (), {"damping": 0.1})
    inputs, share = random(1, 2, 3), doubles([[[0.25], [0.75]]])
    trace, vector = actor.forward(inputs), random(*actor.flat.shape)
    probs = trace[-1].softmax(-1)

    def kl(flat):
        logs = by_autograd(actor, flat, inputs).log_softmax(-1)
        return (share * probs * (probs.log() - logs)).sum()

    _, curved = torch.autograd.functional.hvp(kl, actor.flat, vector)
    fisher = learner.fisher(trace, probs, share)
    torch.testing.assert_close(fisher(vector), curved + 0.1 * vector)
    assert (fisher(conjugate_gradient(fisher, vector, 10)) - vector).norm() < 0.004 * vector.norm()


def test_an_untested_torch_takes_the_public_routes_to_the_same_numbers(monkeypatch):
    log = rltab.simulate(rltab.envs.FrozenLake(), episodes=50, seed=0)
    private = rltab_deep.train(log, "cql", epochs=2).Q
    monkeypatch.setattr("rltab_deep.torch_internals.IS_TESTED", False)
    np.testing.assert_array_equal(rltab_deep.train(log, "cql", epochs=2).Q, private)
