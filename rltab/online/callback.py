"""How a compiled loop steps an environment that is written in Python."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from numba import types

from rltab.core.arrays import Floats, Mask
from rltab.core.errors import InputError
from rltab.envs.gym.stepped import Stepper
from rltab.online.world import ACTION, ENDED, IS_ANSWERED, IS_CUT_OFF, RESET, REWARD


class Callback(types.WrapperAddressProtocol):
    """A function pointer that resets or steps an environment, as `message` asks.

    The answer is left in `message` and `state`. No error can pass through a pointer, so one is
    kept here while the loop stops, and `reporting` then raises it.
    """

    def __init__(self, env: Any, state: Floats, rng: np.random.Generator) -> None:
        import_module("numba.experimental.function_type")  # the type of a pointer
        self.message, self.state = np.zeros(IS_CUT_OFF + 1), state
        self.message[IS_ANSWERED] = True
        self.masks: list[Mask] = []  # the (states, actions) tables that must obey action masks
        self._stepper = Stepper(env, int(rng.integers(2**63)))
        self._masked_states: set[int] = set()
        self._error: BaseException | None = None
        self._pointer = ctypes.CFUNCTYPE(None)(self._answer)

    def __wrapper_address__(self) -> Any:
        return ctypes.cast(self._pointer, ctypes.c_void_p).value

    def signature(self) -> Any:
        return types.void()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Raise the environment's own error, in place of the one that stopped the loop."""
        try:
            yield
        except InputError:
            if self.message[IS_ANSWERED]:
                raise
        else:
            return
        # Only an interrupt can come before `_answer` is ready to keep it.
        raise self._error or KeyboardInterrupt()

    def _answer(self) -> None:
        try:
            message, stepper, ended = self.message, self._stepper, False
            if (action := int(message[ACTION])) == RESET:
                state = stepper.reset()
            else:
                state, message[REWARD], ended, message[IS_CUT_OFF] = stepper.step(action)
            self.state[:], message[ENDED] = state, ended
            if stepper.mask is not None and not ended:
                self._obey_mask(state, stepper.actions.allowed(stepper.mask))
            message[IS_ANSWERED] = True
        except BaseException as error:
            self._error = error

    def _obey_mask(self, state: Any, allowed: Mask) -> None:
        if not isinstance(state, int):
            if not allowed.all():
                raise InputError(
                    "a linear policy cannot obey an action mask; use rltab_deep.train_online, or "
                    "make the observation discrete"
                )
        elif state not in self._masked_states:
            self._masked_states.add(state)
            for table in self.masks:
                table[state] = allowed
        elif (self.masks[0][state] != allowed).any():
            raise InputError(
                "one observation came with different action masks; make what decides the mask "
                "part of the observation"
            )
