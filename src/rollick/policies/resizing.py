"""A policy for sets of another size than those that it was trained on."""

from typing import TypeVar

from torch import nn

Module = TypeVar("Module", bound=nn.Module)


def share_state(source: Module, twin: Module) -> Module:
    """Make a module that was built for other sizes read the source's weights and statistics, also as they change."""
    for own, theirs in zip(twin.modules(), source.modules(), strict=True):
        if type(own).get_extra_state is not nn.Module.get_extra_state:
            own.__dict__ = theirs.__dict__
            continue
        own._parameters = theirs._parameters
        for name in own._buffers.keys() - own._non_persistent_buffers_set:
            own._buffers[name] = theirs._buffers[name]
    return twin
