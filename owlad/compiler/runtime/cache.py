"""Build source into a library, through a disk cache that is safe to lose or to damage.

An entry is the library followed by the SHA-256 of its key and contents. It is written under a
temporary name and then renamed. An entry that fails the check is built again.
"""

import contextlib
import functools
import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from owlad.errors import CompileError

MAX_BYTES = 256 << 20
_BUILD_SECONDS = 600
_SUFFIX = ".owlad"


def directory() -> Path | None:
    """The cache's folder; None unless it is this user's, and closed to others."""
    try:
        base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        path = Path(os.environ.get("OWLAD_CACHE_DIR") or Path(base, "owlad"))
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, RuntimeError):
        return None
    return path if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022) else None


@functools.cache
def _processor() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        first = file.read(1 << 14).partition("\n\n")[0].splitlines()
        return "\n".join(
            line for line in first if line.startswith(("model", "flags", "Features", "CPU part", "cpu family"))
        )
    return platform.processor()


def key(source: str, command: Sequence[str]) -> str:
    """A hash of everything that decides what the compiler produces."""
    compiler = os.stat(command[0])
    facts = (
        source,
        *command,
        compiler.st_size,
        compiler.st_mtime_ns,
        platform.machine(),
        platform.libc_ver(),
        _processor(),
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _checksum(key: str, library: bytes) -> bytes:
    return hashlib.sha256(key.encode() + library).digest()


def _read(folder: Path, key: str) -> bytes | None:
    path = folder / (key + _SUFFIX)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data[:-32] if data[-32:] == _checksum(key, data[:-32]) else None


def _write(folder: Path, key: str, library: bytes) -> None:
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=folder, prefix="new-", suffix=_SUFFIX, delete=False) as file:
            file.write(library + _checksum(key, library))
        os.replace(file.name, folder / (key + _SUFFIX))
    with contextlib.suppress(OSError):  # Another process may be pruning too.
        total = 0
        for _, size, path in sorted(
            ((s.st_mtime, s.st_size, p) for p in folder.glob("*" + _SUFFIX) for s in [p.stat()]), reverse=True
        ):
            total += size
            if total > MAX_BYTES:
                path.unlink(missing_ok=True)


def _build(source: str, command: Sequence[str], links: Sequence[str], suffix: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="owlad-") as folder:
        code, library = Path(folder, "graph" + suffix), Path(folder, "graph.so")
        code.write_text(source)
        try:
            arguments = [*command, "-o", str(library), str(code), *links]
            environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": folder}  # Zig would keep every object file for ever.
            done = subprocess.run(
                arguments, capture_output=True, text=True, errors="replace", timeout=_BUILD_SECONDS, env=environment
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CompileError(f'jit: the compiler did not run to its end ({error}). Use backend="numpy".') from error
        if done.returncode or not library.exists():
            raise CompileError(
                f"jit: {command[0]} failed with status {done.returncode}:\n{(done.stderr + done.stdout)[:4000]}\n"
                'Set CC to a working compiler, or use backend="numpy".'
            )
        return library.read_bytes()


def fetch(
    folder: Path | None, key: str, source: str, command: Sequence[str], links: Sequence[str], suffix: str
) -> bytes:
    """The library that `command` builds from `source`: from the cache if it is there, and otherwise built and added."""
    library = _read(folder, key) if folder else None
    if library is None:
        library = _build(source, command, links, suffix)
        if folder:
            _write(folder, key, library)
    return library
