"""Removes dead steps and copies, and folds what follows a product into it."""

from collections import defaultdict

from rollick.engine.kernels.products import Finish
from rollick.engine.memory import Buffer, Kind, View, relocated, same_layout, shared_axes
from rollick.engine.tape.builder import ZERO
from rollick.engine.tape.steps import Indexed, Map, Product, Step

_FINISHES = {"relu": Finish.RELU, "threshold_backward": Finish.RELU_BACKWARD, "tanh_backward": Finish.TANH_BACKWARD}


def simplified(steps: list[Step]) -> list[Step]:
    graph = _Graph(_alive(steps))
    for step in list(graph.places):
        if isinstance(step, Map) and step.is_copy:
            graph.remove_copy(step)
    for step in list(graph.places):
        if isinstance(step, Map):
            graph.fuse(step)
    return sorted(graph.places, key=graph.places.__getitem__)


def _alive(steps: list[Step]) -> list[Step]:
    needed: set[Buffer] = set()
    alive = []
    for step in reversed(steps):
        written = (view.buffer for view in step.operands[: step.writes])
        if step.has_effect or any(each in needed or each.kind in (Kind.OUTSIDE, Kind.OUTPUT) for each in written):
            needed.update(view.buffer for view in step.operands)
            alive.append(step)
    return alive[::-1]


def _is_temporary(view: View) -> bool:
    """Whether it is all of a scratch buffer that is written once."""
    return view.buffer.kind is Kind.SCRATCH and not view.buffer.rewritten and view.is_whole


def _writes(step: Step, buffer: Buffer) -> bool:
    return any(view.buffer is buffer for view in step.operands[: step.writes])


class _Graph:
    def __init__(self, steps: list[Step]) -> None:
        self.places = {step: place for place, step in enumerate(steps)}
        self._users: defaultdict[Buffer, dict[Step, None]] = defaultdict(dict)
        self._last_stop = max((place for step, place in self.places.items() if step.name == "stop"), default=-1)
        for step in steps:
            self._enter(step)

    def _enter(self, step: Step) -> None:
        for view in step.operands:
            self._users[view.buffer][step] = None

    def _leave(self, step: Step) -> None:
        for view in step.operands:
            self._users[view.buffer].pop(step, None)

    def remove_copy(self, copy: Map) -> None:
        """Have the copy's readers read its source, or else have the source's writer write to its target."""
        target, source = copy.operands
        # A copy that gathers scattered elements into rows is what lets the steps around it use vectors.
        axes = shared_axes(copy.operands)
        is_plain = not axes or (axes[-1][1][0] == target.dtype.itemsize and axes[-1][1][1] in (0, axes[-1][1][0]))
        if not is_plain or min(source.strides, default=0) < 0 or source.buffer.rewritten:
            return
        if _is_temporary(target) and self._redirect(copy, target, source):
            return
        if _is_temporary(source) and not target.buffer.rewritten:
            first = min(map(self.places.__getitem__, self._users[source.buffer]))
            if target.buffer.kind is Kind.SCRATCH or first > self._last_stop:
                self._redirect(copy, source, target)

    def _redirect(self, copy: Map, old: View, new: View) -> bool:
        moves = []
        for step in (step for step in self._users[old.buffer] if step is not copy):
            for index, view in enumerate(step.operands):
                if view.buffer is old.buffer:
                    moved = relocated(view, old, new)
                    is_table = isinstance(step, Indexed) and index == (step.name == "gather")
                    if moved is None or (is_table and not same_layout(old, new)):
                        return False
                    if not (step.is_flexible or isinstance(step, Indexed) or same_layout(view, moved)):
                        return False
                    moves.append((step, index, moved))
        for step, index, moved in moves:
            step.operands[index] = moved
            self._users[new.buffer][step] = None
        self._leave(copy)
        del self.places[copy], self._users[old.buffer]
        return True

    def fuse(self, step: Map) -> None:
        """If only this step reads a product, compute the product here instead, and finish it on the way."""
        if step.name == "add":
            candidates = [1, 2]
        elif step.name in _FINISHES and all(view.buffer is ZERO.buffer for view in step.operands[3:]):
            candidates = [1]
        else:
            return
        for index in candidates:
            product = self._sole_product(step, index)
            if product is None or (step.name == "add" and product.operands[3].buffer is not ZERO.buffer):
                continue
            others = step.operands[:index] + step.operands[index + 1 : 3]
            moved = [relocated(product.operands[0], step.operands[index], other) for other in others]
            views = [view for view in moved if view is not None]
            if len(views) == len(moved):
                self._leave(step)
                self._leave(product)
                product.operands[0] = views[0]
                if len(views) > 1:
                    product.operands[3 if step.name == "add" else 4] = views[1]
                product.finish = _FINISHES.get(step.name, Finish.NOTHING)
                self.places[product] = self.places.pop(step)
                self._enter(product)
                return

    def _sole_product(self, step: Map, index: int) -> Product | None:
        view = step.operands[index]
        users = [user for user in self._users[view.buffer] if user is not step]
        product = users[0] if len(users) == 1 else None
        if not isinstance(product, Product) or product.finish or step.operands[0].buffer.rewritten:
            return None
        if not _is_temporary(view) or [each.buffer for each in step.operands].count(view.buffer) > 1:
            return None
        between = range(self.places[product], self.places[step])
        for buffer in (operand.buffer for operand in product.operands[1:] if operand.buffer.rewritten):
            if any(self.places[user] in between and _writes(user, buffer) for user in self._users[buffer]):
                return None
        return product
