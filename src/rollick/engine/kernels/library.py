"""Compiles the kernels with the LLVM that Numba brings, and keeps the machine code on disk."""

import contextlib
import ctypes
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite.binding as llvm

from rollick.engine.kernels import control, indexing, maps, products, reductions, rows, sharing, training
from rollick.engine.kernels.code import Code
from rollick.engine.kernels.cpu import cpu

# PYFUNCTYPE keeps the interpreter lock, which is quicker and lets a routine call back into Python.
C_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)

_SOURCES = Path(__file__).parent
_PREFIX = "rollick."
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_lock = threading.Lock()
_loaded: list[llvm.ExecutionEngine] = []
_addresses: dict[str, int] = {}


def compile_kernels(announce: Callable[[str], None] | None = None) -> None:
    """Load the kernels, compiling them if this machine has not done so before. Only then is `announce` called."""
    with _lock:
        if _loaded:
            return
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        paths = cache_paths()
        machine_code = read(paths)
        if machine_code is None:
            if announce is not None:
                announce("Compiling the engine's kernels for this processor. This happens once.")
            machine_code = _compile()
            write(paths, machine_code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()
        _loaded.append(engine)


def address_of(kernel: str) -> int:
    if kernel not in _addresses:
        compile_kernels()
        address = _loaded[0].get_function_address(_PREFIX + kernel)
        if not address:
            raise LookupError(f"There is no kernel {kernel!r}.")
        _addresses[kernel] = address
    return _addresses[kernel]


def cache_paths(sources: Path = _SOURCES) -> list[Path]:
    """Where the machine code may be kept. Its name is a hash of all that it depends on, so it is never stale."""
    digest = hashlib.sha256(repr((cpu(), llvm.llvm_version_info, llvm.get_process_triple())).encode())
    for source in sorted(sources.glob("*.py")):
        digest.update(source.read_bytes())
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "rollick"
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folders = [Path(chosen)] if chosen else [sources / "__pycache__", users]
    return [folder / f"kernels-{digest.hexdigest()[:20]}.bin" for folder in folders]


def read(paths: list[Path]) -> bytes | None:
    for path in paths:
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            if hashlib.sha256(content[_CHECKSUM_SIZE:]).digest() == content[:_CHECKSUM_SIZE]:
                return content[_CHECKSUM_SIZE:]
    return None


def write(paths: list[Path], machine_code: bytes) -> None:
    """To the first path that allows it. If none does, the next process compiles again."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(hashlib.sha256(machine_code).digest() + machine_code)
                draft.replace(path)
            return


def _target_machine() -> llvm.TargetMachine:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu().name, cpu().features, 2, relocation, "jitdefault", jit=True)


def _compile() -> bytes:
    declarations: set[str] = set()
    functions = []
    for family in (control, indexing, maps, products, reductions, rows, sharing, training):
        for name, writer in family.kernels():
            code = Code(_PREFIX + name, declarations)
            writer(code)
            functions.append(code.text())
    machine = _target_machine()
    module = llvm.parse_assembly("\n".join([*sorted(declarations), *functions]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The loops are vectorised and unrolled by hand, so only the tidying passes are worth their time.
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)
