"""Kernels that call other routines. A tape is a `sequence` whose routines are kernels."""

from collections.abc import Iterator

from rollick.engine.kernels.code import Code, Value, Writer


def _call(code: Code, calls: Value, position: Value) -> Value:
    address, context = (code.load(calls + position * 16 + offset, "int64") for offset in (0, 8))
    return code.call_at(address, [context])


def _sequence(code: Code) -> None:
    """Calls a list of (address, context) pairs, round after round. A status other than 0 ends it, and is noted."""
    calls, count, rounds = code.words(3)
    for lap in code.range(rounds):
        for position in code.range(count):
            status = _call(code, calls, position)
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


def _parallel(code: Code) -> None:
    """Has a team of OpenMP threads share a list of calls, which touch different memory and cannot fail."""
    *_, start_team, worker, threads = code.words(6)
    code.store(code.row + 16, code.whole(0), "int64")
    code.call_at(start_team, [worker, code.row, threads, code.whole(0)], "void")


def _worker(code: Code) -> None:
    """Makes the next call of a `parallel` row that no thread has taken, until none is left."""
    calls, count = code.words(2)
    for _ in code.range(count):
        position = code.take_number(code.row + 16)
        with code.when(position >= count):
            code.leave(0)
        _call(code, calls, position)


def _stop(code: Code) -> None:
    code.leave(code.load(code.words(1)[0], "bool").to("i64"))


def kernels() -> Iterator[tuple[str, Writer]]:
    yield "sequence", _sequence
    yield "every", _every
    yield "repeat", _repeat
    yield "parallel", _parallel
    yield "worker", _worker
    yield "stop", _stop
