"""A recorded function, with inputs and outputs at fixed addresses."""

import ctypes
import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from rollick.engine.errors import Stopped
from rollick.engine.primitives import watching
from rollick.engine.routines import C_FUNCTION

Function = Callable[[dict[str, Tensor]], Mapping[str, Tensor]]


def notice_moved_tensors() -> None:
    pass


class _Undo(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.saved: dict[int, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for argument, value in zip(func._schema.arguments, args, strict=False):
            written = argument.alias_info and argument.alias_info.is_write
            if (written or argument.name.startswith("running_")) and isinstance(value, Tensor):
                storage = value.untyped_storage()
                if storage.data_ptr() not in self.saved:
                    self.saved[storage.data_ptr()] = storage, storage.clone()
        return func(*args, **(kwargs or {}))


class Program:
    def __init__(self, function: Function, example: Mapping[str, np.ndarray], name: str) -> None:
        self.name, self.backend, self.reason, self.callbacks, self.context = name, "eager", None, (), 0
        self.inputs = {key: np.array(value, order="C") for key, value in example.items()}
        self._function = function
        self._failure: BaseException | None = None
        states = random.getstate(), np.random.get_state(), torch.get_rng_state()
        watching.observer = lambda primitive, arguments: primitive.function(**arguments)
        undo = _Undo()
        try:
            with undo:
                results = self._call()
            self.outputs = {key: np.zeros(value.shape, np.float32) for key, value in results.items()}
        finally:
            watching.observer = None
            for storage, before in reversed(undo.saved.values()):
                storage.copy_(before)
            random.setstate(states[0]), np.random.set_state(states[1]), torch.set_rng_state(states[2])
        self._entry = C_FUNCTION(self._from_c)
        self.address = ctypes.cast(self._entry, ctypes.c_void_p).value

    def _call(self) -> Mapping[str, Tensor]:
        with torch.enable_grad():
            return self._function({key: torch.from_numpy(value) for key, value in self.inputs.items()})

    def run(self) -> int:
        try:
            results = self._call()
        except Stopped:
            return 1
        for key, value in results.items():
            self.outputs[key][...] = value.detach().float().numpy()
        return 0

    def __call__(self, inputs: Mapping[str, Any] | None = None) -> dict[str, np.ndarray]:
        if inputs is not None:
            for key, target in self.inputs.items():
                target[...] = inputs[key]
        self.run()
        return self.outputs

    def _from_c(self, _: int) -> int:
        try:
            return self.run()
        except BaseException as failure:
            self._failure = failure
            return -1

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def prepare(self) -> None:
        pass
