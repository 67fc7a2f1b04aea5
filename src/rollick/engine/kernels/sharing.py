"""Kernels by which threads share a list of calls, which touch different memory and cannot fail.

Each call goes to whichever thread claims it, so the main thread never waits for a helper that has not begun. It takes
them from the front and the helpers from the back, so that from step to step each finds its part in its own cache.
"""

from collections.abc import Iterator
from enum import IntEnum

import llvmlite.binding as llvm

from rollick.engine.kernels.code import INT, INT32, Code, Value, Writer, where
from rollick.engine.kernels.control import call_listed


class Word(IntEnum):
    """A crew's words. Those that different threads write at different times lie a cache line apart."""

    ACQUIRE = 0  # Python's own functions for locks, which exist on every system
    RELEASE = 1
    HELPERS = 2
    WANTED = 16
    CALLS = 32
    UNCLAIMED = 33
    BACK = 34
    UNFINISHED = 35
    BELLS = 48  # one for each thread, the main one first


class Bell(IntEnum):
    """The words of what a thread waits at."""

    STATE = 0  # 1 if it has been rung, and -1 while its thread sleeps on the lock
    LOCK = 1
    CREW = 2
    NUMBER = 3


BELL_SIZE = 16  # words
_SPINS = 2000  # before a thread sleeps: about 50 µs, which is as long as waking it would take


def _read(code: Code, words: Value, word: int) -> Value:
    return code.emit(f"load atomic i64, {_pointer(code, words, word)} acquire, align 8", INT)


def _change(code: Code, how: str, words: Value, word: int, by: Value | int) -> Value:
    """Returns what the word held before."""
    return code.emit(f"atomicrmw {how} {_pointer(code, words, word)}, {code.whole(by)} seq_cst", INT)


def _pointer(code: Code, words: Value, word: int) -> Value:
    return code.emit(f"inttoptr {words + 8 * word} to ptr", "ptr")


def _bell(crew: Value, number: Value | int) -> Value:
    return crew + 8 * Word.BELLS + number * (8 * BELL_SIZE)


def _ring(code: Code, bell: Value) -> None:
    with code.when(_change(code, "xchg", bell, Bell.STATE, 1) < 0):
        code.call_at(_read(code, _read(code, bell, Bell.CREW), Word.RELEASE), [_read(code, bell, Bell.LOCK)], "void")


def _wait(code: Code, bell: Value) -> None:
    spins, machine = code.variable(code.whole(0)), llvm.get_process_triple()
    with code.repeating(lambda: _read(code, bell, Bell.STATE).equals(0) & (spins.value < _SPINS)):
        spins.value += 1
        if machine.startswith("x86"):
            code.call("llvm.x86.sse2.pause", [])
        elif machine.startswith(("aarch64", "arm64")):
            code.call("llvm.aarch64.isb", [code.constant(15, INT32)])
    with code.when(_change(code, "sub", bell, Bell.STATE, 1).equals(0)):
        acquire = _read(code, _read(code, bell, Bell.CREW), Word.ACQUIRE)
        code.call_at(acquire, [_read(code, bell, Bell.LOCK), code.constant(1, INT32)], INT32)
        _change(code, "xchg", bell, Bell.STATE, 0)


def _claim(code: Code, crew: Value) -> Value:
    """Whether a call was left. The list stays in place until it is made, however late this thread came."""
    return _change(code, "sub", crew, Word.UNCLAIMED, 1) > 0


def _parallel(code: Code) -> None:
    calls, count, crew = code.words(3)
    for word, value in ((Word.WANTED, code.whole(1)), (Word.CALLS, calls), (Word.BACK, count)):
        code.store(crew + 8 * word, value, "int64")
    # The extra one is the main thread's own turn, so that a helper rings only if that is over.
    code.store(crew + 8 * Word.UNFINISHED, count + 1, "int64")
    _change(code, "xchg", crew, Word.UNCLAIMED, count)
    helpers = _read(code, crew, Word.HELPERS)
    for number in code.range(where(helpers < count, helpers + 1, count), start=1):
        _ring(code, _bell(crew, number))
    made = code.variable(code.whole(0))
    with code.repeating(lambda: _claim(code, crew)):
        call_listed(code, calls, made.value)
        made.value += 1
    with code.when(_change(code, "sub", crew, Word.UNFINISHED, made.value + 1) > made.value + 1):
        _wait(code, _bell(crew, 0))


def _helper(code: Code) -> None:
    """The life of a helper thread, whose row is its bell. It ends when the crew no longer counts it."""
    crew, number = (_read(code, code.row, word) for word in (Bell.CREW, Bell.NUMBER))
    with code.repeating(lambda: number <= _read(code, crew, Word.HELPERS)):
        _wait(code, code.row)
        with code.repeating(lambda: _claim(code, crew)):
            call_listed(code, _read(code, crew, Word.CALLS), _change(code, "sub", crew, Word.BACK, 1) - 1)
            with code.when(_change(code, "sub", crew, Word.UNFINISHED, 1).equals(1)):
                _ring(code, _bell(crew, 0))


def kernels() -> Iterator[tuple[str, Writer]]:
    yield "parallel", _parallel
    yield "helper", _helper
    yield "ring", lambda code: _ring(code, code.row)
