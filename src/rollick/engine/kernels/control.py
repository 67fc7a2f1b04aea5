"""Kernels that call other routines. A tape is a `sequence` whose routines are kernels."""

from collections.abc import Iterator

from rollick.engine.kernels.code import Code, Value, Writer


def call_listed(code: Code, calls: Value, position: Value) -> Value:
    address, context = (code.load(calls + position * 16 + offset, "int64") for offset in (0, 8))
    return code.call_at(address, [context])


def _sequence(code: Code) -> None:
    """Calls a list of (address, context) pairs, round after round. A status other than 0 ends it, and is noted."""
    calls, count, rounds = code.words(3)
    for lap in code.range(rounds):
        for position in code.range(count):
            status = call_listed(code, calls, position)
            with code.when(status.differs(0)):
                for word, value in enumerate((status, lap, position), 3):
                    code.store(code.row + 8 * word, value, "int64")
                code.leave(status)


def _every(code: Code) -> None:
    waited, period, address, context = code.words(4)
    with code.when(waited + 1 >= period):
        code.store(code.row, code.whole(0), "int64")
        code.leave(code.call_at(address, [context]))
    code.store(code.row, waited + 1, "int64")


def _repeat(code: Code) -> None:
    """Gives a kernel one more axis: calls it `count` times, moving the addresses in its row along their strides."""
    row, address, context, count, operands = code.words(5)

    def move(times: Value) -> None:
        for index in code.range(operands):
            stride = code.load(code.row + 40 + index * 8, "int64")
            code.store(row + index * 8, code.load(row + index * 8, "int64") + stride * times, "int64")

    for done in code.range(count):
        status = code.call_at(address, [context])
        with code.when(status.differs(0)):
            move(-done)
            code.leave(status)
        move(code.whole(1))
    move(-count)


def _stop(code: Code) -> None:
    code.leave(code.load(code.words(1)[0], "bool").to("i64"))


def kernels() -> Iterator[tuple[str, Writer]]:
    yield "sequence", _sequence
    yield "every", _every
    yield "repeat", _repeat
    yield "stop", _stop
