"""Builds shared libraries for this processor with the user's C++ compiler."""

import os
import platform
import shlex
import subprocess
import tempfile
import threading
from functools import cache as memoised
from pathlib import Path

import ninja

from lampinn.errors import BackendError
from lampinn.kernels import cache

# No -ffast-math: it would hide NaNs, reorder sums and change the whole process's rounding.
_FLAGS = ("-std=c++17", "-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
_LIBRARY_FLAGS = ("-fPIC", "-shared", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti")
_failures: dict[str, str] = {}  # by cache entry, so that a process tries each build once
# Threads that want the same libraries build them once. By process, as a fork copies held locks.
_turns: dict[tuple[object, ...], threading.Lock] = {}


def compiler_command() -> tuple[str, ...]:
    return _command(os.environ.get("CXX") or "c++", os.environ.get("LAMPINN_CXXFLAGS", ""))


@memoised
def _command(compiler: str, flags: str) -> tuple[str, ...]:
    native = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"
    extra = shlex.split(flags)
    target = [] if any(flag.startswith(("-march=", "-mcpu=")) for flag in extra) else [native]
    return (*shlex.split(compiler), *_FLAGS, *target, *extra)


@memoised
def identity(command: tuple[str, ...]) -> str:
    """The compiler's own macros, which name its version and each instruction set it will use."""
    probe = [*command, "-E", "-dM", "-x", "c++", os.devnull]
    try:
        result = subprocess.run(probe, capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BackendError(
            f"The fused CPU kernels need a C++ compiler, and {command[0]!r} does not run "
            f"({getattr(error, 'stderr', '').strip() or error}). Install GCC or Clang, or name "
            "one in the environment variable CXX."
        ) from None
    return result.stdout


def libraries(command: tuple[str, ...], *sources: str) -> list[Path]:
    """One library for each source. Those that the cache lacks are built side by side."""
    entries = {cache.key(source, *command, identity(command)): source for source in sources}
    with _turns.setdefault((os.getpid(), *entries), threading.Lock()):
        found = {entry: path for entry in entries if (path := cache.find(entry, ".so"))}
        missing = {entry: source for entry, source in entries.items() if entry not in found}
        if failed := missing.keys() & _failures.keys():
            raise BackendError(_failures[min(failed)])
        found |= _build(command, missing) if missing else {}
    return [found[entry] for entry in entries]


def _build(command: tuple[str, ...], sources: dict[str, str]) -> dict[str, Path]:
    with tempfile.TemporaryDirectory(prefix="lampinn-build-") as name:
        folder = Path(name)
        line = shlex.join([*command, *_LIBRARY_FLAGS]).replace("$", "$$")
        script = ["rule library", f"  command = {line} $in -o $out"]
        for entry, source in sources.items():
            (folder / f"{entry}.cpp").write_text(source, "utf-8")
            script.append(f"build {entry}.so: library {entry}.cpp")
        (folder / "build.ninja").write_text("\n".join(script) + "\n", "utf-8")
        result = subprocess.run(
            [Path(ninja.BIN_DIR) / "ninja", "--quiet"],
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if not result.returncode:
            return {e: cache.store(e, ".so", (folder / f"{e}.so").read_bytes()) for e in sources}
    kept = [str(cache.store(entry, ".cpp", source.encode())) for entry, source in sources.items()]
    log = (result.stdout + result.stderr)[:4000]
    message = f"{command[0]} could not build a kernel (source: {', '.join(kept)}):\n{log}"
    _failures.update(dict.fromkeys(sources, message))
    raise BackendError(message)
