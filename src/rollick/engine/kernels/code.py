"""Writes one kernel as LLVM IR, through numbers and SIMD vectors whose arithmetic emits instructions.

Loops and branches are Python generators whose body runs once, to be written down.
"""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

FLOAT, DOUBLE, INT, INT32, BOOL = "float", "double", "i64", "i32", "i1"
Operand: TypeAlias = "Value | float"

_BITS = {FLOAT: 32, DOUBLE: 64, INT: 64, INT32: 32, "i16": 16, "i8": 8, BOOL: 1}
#: For each of torch's names for a type that kernels know: its type in memory, in registers, and its size.
TYPES = {
    "float32": (FLOAT, FLOAT, 4),
    "int64": (INT, INT, 8),
    "int32": (INT32, INT, 4),
    "int8": ("i8", INT, 1),
    "uint8": ("i8", INT, 1),
    "bool": ("i8", BOOL, 1),
}

Writer = Callable[["Code"], None]


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def mangled(kind: str, lanes: int) -> str:
    """A type as the names of intrinsics spell it."""
    return ("" if lanes == 1 else f"v{lanes}") + {FLOAT: "f32", DOUBLE: "f64"}.get(kind, kind)


def literal(number: float, kind: str) -> str:
    if kind not in (FLOAT, DOUBLE):
        return str(int(number))
    if kind == FLOAT:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex()


class Value:
    """One number, or `lanes` of them. Python numbers and single values stretch to fit the other operand."""

    def __init__(self, code: "Code", name: str, kind: str, lanes: int) -> None:
        self.code, self.name, self.kind, self.lanes = code, name, kind, lanes

    def __str__(self) -> str:
        return f"{type_of(self.kind, self.lanes)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known until it runs. Use where() or Code.when().")

    @property
    def is_real(self) -> bool:
        return self.kind in (FLOAT, DOUBLE)

    def like(self, other: Operand) -> "Value":
        if isinstance(other, Value):
            return other.stretched(self.lanes)
        return self.code.constant(other, self.kind, self.lanes)

    def stretched(self, lanes: int) -> "Value":
        if self.lanes >= lanes:
            return self
        first = self.code.emit(f"insertelement {type_of(self.kind, lanes)} poison, {self}, i32 0", self.kind, lanes)
        return first.shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """The picked lanes of this vector followed by `other`."""
        if len(picks) == 1:
            return self.code.emit(f"extractelement {self}, i32 {picks[0]}", self.kind, 1)
        order = self.code.numbers(picks)
        return self.code.emit(
            f"shufflevector {self}, {self if other is None else other}, {order}", self.kind, len(picks)
        )

    def to(self, kind: str, signed: bool = True) -> "Value":
        if kind == self.kind:
            return self
        if kind == BOOL:
            return self.differs(0)
        signed, wider = signed and self.kind != BOOL, _BITS[kind] > _BITS[self.kind]
        if kind in (FLOAT, DOUBLE):
            how = ("fpext" if wider else "fptrunc") if self.is_real else ("sitofp" if signed else "uitofp")
        else:
            how = "fptosi" if self.is_real else ("sext" if signed else "zext") if wider else "trunc"
        return self.code.emit(f"{how} {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def bits_as(self, kind: str) -> "Value":
        return self.code.emit(f"bitcast {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def apply(self, intrinsic: str, *others: Operand) -> "Value":
        name = f"llvm.{intrinsic}.{mangled(self.kind, self.lanes)}"
        return self.code.call(name, [self, *map(self.like, others)], self.kind, self.lanes)

    def _binary(self, real: str, whole: str, other: Operand, kind: str | None = None) -> "Value":
        right = self.like(other)
        left = self.stretched(right.lanes)
        return self.code.emit(f"{real if self.is_real else whole} {left}, {right.name}", kind or self.kind, left.lanes)

    # `contract` lets a product and a sum become one instruction. No other rule of IEEE arithmetic is relaxed.
    def __add__(self, other: Operand) -> "Value":
        return self._binary("fadd contract", "add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._binary("fsub contract", "sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._binary("fmul contract", "mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self._binary("fdiv", "sdiv", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        return self.code.emit(f"fneg {self}", self.kind, self.lanes) if self.is_real else 0 - self

    def __abs__(self) -> "Value":
        return self.apply("fabs")

    def __and__(self, other: Operand) -> "Value":
        return self._binary("", "and", other)

    def __or__(self, other: Operand) -> "Value":
        return self._binary("", "or", other)

    def __xor__(self, other: Operand) -> "Value":
        return self._binary("", "xor", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __lshift__(self, other: Operand) -> "Value":
        return self._binary("", "shl", other)

    def __rshift__(self, other: Operand) -> "Value":
        """Shifts in zeros."""
        return self._binary("", "lshr", other)

    def __lt__(self, other: Operand) -> "Value":
        return self._binary("fcmp olt", "icmp slt", other, BOOL)

    def __le__(self, other: Operand) -> "Value":
        return self._binary("fcmp ole", "icmp sle", other, BOOL)

    def __gt__(self, other: Operand) -> "Value":
        return self._binary("fcmp ogt", "icmp sgt", other, BOOL)

    def __ge__(self, other: Operand) -> "Value":
        return self._binary("fcmp oge", "icmp sge", other, BOOL)

    def equals(self, other: Operand) -> "Value":
        return self._binary("fcmp oeq", "icmp eq", other, BOOL)

    def differs(self, other: Operand) -> "Value":
        return self._binary("fcmp une", "icmp ne", other, BOOL)


def where(condition: Value, yes: Operand, no: Operand) -> Value:
    given = [each for each in (yes, no) if isinstance(each, Value)]
    lanes = max(each.lanes for each in (condition, *given))
    model = Value(condition.code, "", given[0].kind if given else FLOAT, lanes)
    return condition.code.emit(f"select {condition}, {model.like(yes)}, {model.like(no)}", model.kind, lanes)


class Span(NamedTuple):
    """`lanes` neighbouring elements from `start` on, of which only those in `mask` exist."""

    start: Value
    lanes: int
    mask: Value | None = None


class Variable:
    def __init__(self, code: "Code", initial: Value) -> None:
        self._code, self._kind, self._lanes = code, initial.kind, initial.lanes
        self._slot = code.allocate(type_of(initial.kind, initial.lanes))
        self.value = initial

    @property
    def value(self) -> Value:
        return self._code.emit(f"load {type_of(self._kind, self._lanes)}, {self._slot}", self._kind, self._lanes)

    @value.setter
    def value(self, value: Value) -> None:
        self._code.line(f"store {value}, {self._slot}")

    @property
    def address(self) -> Value:
        return self._code.emit(f"ptrtoint {self._slot} to i64", INT)


class Code:
    def __init__(self, name: str, declarations: set[str]) -> None:
        self._name, self._declarations = name, declarations
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = (f"v{number}" for number in itertools.count())
        self._words_read = 0
        self.row = Value(self, "%row", INT, 1)

    def text(self) -> str:
        body = "\n".join([*self._slots, *self._lines, "ret i64 0"])
        return f"define i64 @{self._name}(i64 %row) nounwind {{\n{body}\n}}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, instruction: str, kind: str, lanes: int = 1) -> Value:
        name = f"%{next(self._names)}"
        self.line(f"{name} = {instruction}")
        return Value(self, name, kind, lanes)

    def allocate(self, type_name: str) -> Value:
        name = f"%{next(self._names)}"
        self._slots.append(f"{name} = alloca {type_name}")
        return Value(self, name, "ptr", 1)

    def constant(self, number: float, kind: str = FLOAT, lanes: int = 1) -> Value:
        text = literal(number, kind)
        return Value(self, text if lanes == 1 else f"splat ({kind} {text})", kind, lanes)

    def numbers(self, values: Sequence[int]) -> Value:
        return Value(self, "<" + ", ".join(f"i32 {value}" for value in values) + ">", INT32, len(values))

    def vector(self, values: Sequence[Value]) -> Value:
        vector = values[0].stretched(len(values))
        for lane, value in enumerate(values[1:], 1):
            vector = self.emit(f"insertelement {vector}, {value}, i32 {lane}", value.kind, len(values))
        return vector

    def call(self, name: str, arguments: Sequence[Value], kind: str = "void", lanes: int = 1) -> Value:
        """Call an intrinsic, or a function of the C library."""
        result, types = type_of(kind, lanes), ", ".join(type_of(each.kind, each.lanes) for each in arguments)
        self._declarations.add(f"declare {result} @{name}({types})")
        return self._call(f"@{name}", arguments, kind, lanes)

    def call_at(self, address: Value, arguments: Sequence[Value], kind: str = INT) -> Value:
        return self._call(self._pointer(address).name, arguments, kind, 1)

    def _call(self, callee: str, arguments: Sequence[Value], kind: str, lanes: int) -> Value:
        instruction = f"call {type_of(kind, lanes)} {callee}({', '.join(map(str, arguments))})"
        if kind != "void":
            return self.emit(instruction, kind, lanes)
        self.line(instruction)
        return self.constant(0, INT)

    def words(self, count: int) -> list[Value]:
        """The row's next words."""
        first, self._words_read = self._words_read, self._words_read + count
        return [self.load(self.row + 8 * index, "int64") for index in range(first, self._words_read)]

    def _pointer(self, address: Value) -> Value:
        return self.emit(f"inttoptr {address} to ptr", "ptr")

    def load(self, address: Value, dtype: str = "float32", span: Span | None = None, pinned: bool = False) -> Value:
        """One element, or a span's worth that begin at `address`. Those outside its mask read as 0.

        Pinned loads keep their order. LLVM would start them so early that a full tile no longer fits the registers.
        """
        stored, held, _ = TYPES[dtype]
        lanes, pointer = 1 if span is None else span.lanes, self._pointer(address)
        if span is None or span.mask is None:
            value = self.emit(f"load {'volatile ' * pinned}{type_of(stored, lanes)}, {pointer}, align 1", stored, lanes)
        else:
            arguments = [pointer, self.constant(1, INT32), span.mask, self.constant(0, stored, lanes)]
            value = self.call(f"llvm.masked.load.{mangled(stored, lanes)}.p0", arguments, stored, lanes)
        return value.to(held, signed=dtype != "uint8")

    def store(self, address: Value, value: Value, dtype: str = "float32", span: Span | None = None) -> None:
        value, pointer = value.to(TYPES[dtype][0]), self._pointer(address)
        if span is None or span.mask is None:
            self.line(f"store {value}, {pointer}, align 1")
        else:
            arguments = [value, pointer, self.constant(1, INT32), span.mask]
            self.call(f"llvm.masked.store.{mangled(value.kind, value.lanes)}.p0", arguments)

    def prefetch(self, address: Value) -> None:
        """Start to bring a line into the cache. Any address will do."""
        self.call("llvm.prefetch.p0", [self._pointer(address), *(self.constant(each, INT32) for each in (0, 2, 1))])

    def variable(self, initial: Value) -> Variable:
        return Variable(self, initial)

    def whole(self, number: Operand) -> Value:
        return number if isinstance(number, Value) else self.constant(number, INT)

    def leave(self, status: Operand) -> None:
        self.line(f"ret {self.whole(status)}\n{next(self._names)}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        inside, after = next(self._names), next(self._names)
        self.line(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.line(f"br label %{after}\n{after}:")

    @contextmanager
    def repeating(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A loop that goes on while the condition holds."""
        test = next(self._names)
        self.line(f"br label %{test}\n{test}:")
        with self.when(condition()):
            yield
            self.line(f"br label %{test}\n{next(self._names)}:")

    def cases(self, choice: Value, count: int) -> Iterator[int]:
        """A branch for each value of `choice` below `count`."""
        *labels, after = (next(self._names) for _ in range(count + 1))
        table = " ".join(f"i64 {case}, label %{label}" for case, label in enumerate(labels[1:], 1))
        self.line(f"switch {choice.to(INT)}, label %{labels[0]} [{table}]")
        for case, label in enumerate(labels):
            self.line(f"{label}:")
            yield case
            self.line(f"br label %{after}")
        self.line(f"{after}:")

    def range(self, stop: Operand, start: Operand = 0, step: int = 1) -> Iterator[Value]:
        counter, test = self.variable(self.whole(start)), next(self._names)
        self.line(f"br label %{test}\n{test}:")
        index = counter.value
        inside, after = next(self._names), next(self._names)
        self.line(f"br {index < stop}, label %{inside}, label %{after}\n{inside}:")
        yield index
        counter.value = self.emit(f"add nsw {index}, {step}", INT)
        self.line(f"br label %{test}\n{after}:")

    def first(self, count: Value, lanes: int) -> Value:
        """A mask of the first `count` lanes."""
        return self.numbers(range(lanes)) < count.to(INT32)

    def sweep(self, count: Value, *widths: int) -> Iterator[Span]:
        """Cover `count` elements with as many spans of each width as fit, and then a masked one."""
        start = self.whole(0)
        for lanes in widths:
            stop = count & -lanes
            for index in self.range(stop, start, lanes):
                yield Span(index, lanes)
            start = stop
        if widths[-1] > 1:
            with self.when(start < count):
                yield Span(start, widths[-1], self.first(count - start, widths[-1]))
