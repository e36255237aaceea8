"""An Apple GPU, simulated on the CPU, that refuses what the real one does.

Tensors stay in the CPU's memory. Those sent to the device get a mark on their storage, and so
does all that is computed from them.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

MPS = torch.device("mps")
# These take tensors of either device.
_MIXING = {"__getitem__", "__setitem__", "copy_", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "is_on_device", False)


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _device_in(value):
    if isinstance(value, torch.device):
        value = value.type
    return value if isinstance(value, str) and value in ("cpu", "mps") else None


class SimulatedMps(TorchFunctionMode):
    operations = 0  # on the device

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        given = _tensors((arguments, options))
        marks = [is_on_device(tensor) for tensor in given]
        if function == torch.Tensor.device.__get__:
            return MPS if marks[0] else function(*arguments)
        if name in ("device", "_parse_to"):
            return function(*arguments, **options)
        if name in ("numpy", "__array__") and marks[0]:
            raise TypeError("can't convert mps device type tensor to numpy")

        named = [_device_in(value) for value in (*arguments, *options.values())]
        target = "cpu" if name == "cpu" else next(filter(None, named), None)
        if name in ("to", "type_as") and len(given) == 2:
            target = "mps" if marks[1] else "cpu"
        if name in ("__getitem__", "__setitem__") and any(marks) and not marks[0]:
            raise RuntimeError("indices should be on the CPU, as the indexed tensor is")
        on_cpu = [t for t, mark in zip(given, marks, strict=True) if not mark and t.ndim]
        if any(marks) and on_cpu and not target and name not in _MIXING:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")

        arguments, options = tree_map(
            lambda value: "cpu" if _device_in(value) else value, (arguments, options)
        )
        result = function(*arguments, **options)
        lands_on_device = target == "mps" if target else marks[0] if name == "copy_" else any(marks)
        if name in ("to", "cpu") and lands_on_device != marks[0]:
            result = result.clone()
        for tensor in _tensors(result) if lands_on_device else ():
            if tensor.dtype == torch.float64:
                raise TypeError(f"{name}: the MPS framework doesn't support float64")
            tensor.untyped_storage().is_on_device = True
            self.operations += 1
        return result
