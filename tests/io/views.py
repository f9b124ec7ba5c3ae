"""Logs and policies as plain lists, for comparing."""


def episodes(log):
    """Return each episode as (state, action, reward) triples, then where and how it stopped."""
    states, actions, found = log.state_labels, log.action_labels, []
    for start, stop in zip(log.offsets[:-1], log.offsets[1:], strict=True):
        rows = range(start, stop)
        steps = [(states[log.state[i]], actions[log.action[i]], log.reward[i]) for i in rows]
        assert (log.next_state[start : stop - 1] == log.state[start + 1 : stop]).all()
        assert not log.terminated[start : stop - 1].any()
        arrival = log.next_state[stop - 1]
        how = "ended" if log.terminated[stop - 1] else "cut"
        found.append([*steps, (how, None if arrival < 0 else states[arrival])])
    return found


def choices(policy):
    return {state: policy(state) for state in policy.state_labels}
