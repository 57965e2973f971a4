"""The libraries that InferenceSession has compiled.

In the cache's folder, KEY is a digest of the model's file, the options, the CPU and the compiler:

    KEY.json                  The model's files of external data
    KEY-DATA-CHECKSUM.so      A library. DATA is a digest of those files
    XX.lock, XX.work/         For the keys that start with XX: a lock, and a compile under way

A file gets its name only when it is whole, and a library is checked each time that it is loaded.
"""

import contextlib
import fcntl
import hashlib
import json
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnxcc
from onnxcc._compile import find_compiler, output_of
from onnxcc._errors import MissingError

DEFAULT_BYTES = 4 << 30
PIECE_BYTES = 16 << 20
CPU_FACTS = ("model name", "cpu family", "model", "cache size", "flags", "CPU part", "Features")


def sha256(piece: bytes | memoryview) -> bytes:
    return hashlib.sha256(piece).digest()


def crc32(piece: bytes | memoryview) -> bytes:
    return zlib.crc32(piece).to_bytes(4)


def digest_of(contents: bytes | mmap.mmap, of_piece: Callable[[memoryview], bytes] = sha256) -> str:
    """Large contents are read in pieces, on all cores."""
    with memoryview(contents) as whole:

        def digest_at(start: int) -> bytes:
            with whole[start : start + PIECE_BYTES] as piece:
                return of_piece(piece)

        starts = range(0, len(whole), PIECE_BYTES)
        if len(starts) <= 1:
            digests = [digest_at(0)]
        else:
            from concurrent.futures import ThreadPoolExecutor  # It is slow to import.

            with ThreadPoolExecutor() as pool:
                digests = list(pool.map(digest_at, starts))
        return sha256(b"%d " % len(whole) + b"".join(digests)).hex()[:32]


def digest_of_file(path: Path, of_piece: Callable[[memoryview], bytes] = sha256) -> str:
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return digest_of(b"")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            return digest_of(contents, of_piece)


def describe_cpu() -> list[str]:
    with Path("/proc/cpuinfo").open() as file:
        first = file.read(1 << 13).partition("\n\n")[0]
    return [line for line in first.splitlines() if line.partition(":")[0].strip() in CPU_FACTS]


def wait_showing_progress(process: subprocess.Popen[str], name: str) -> tuple[str, str]:
    if not (sys.stderr and sys.stderr.isatty()):
        return process.communicate()
    start = time.monotonic()
    try:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.5)
            seconds = time.monotonic() - start
            line = f"\ronnxcc: compiling {name!r} for this CPU, once: {seconds:.0f} s"
            print(line, end="", file=sys.stderr, flush=True)
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@dataclass
class Request:
    model: Path | bytes
    arguments: list[str]

    def key(self) -> str:
        compiler = Path(find_compiler()).stat()
        model = self.model
        facts = [digest_of(model) if isinstance(model, bytes) else digest_of_file(model)]
        facts += [*self.arguments, *describe_cpu(), onnxcc.__version__]
        return digest_of(json.dumps([facts, compiler.st_size, compiler.st_mtime_ns]).encode())

    def files(self, names: list[str]) -> list[Path]:
        return [] if isinstance(self.model, bytes) else [self.model.parent / n for n in names]

    def digest_of_data(self, names: list[str]) -> str:
        return digest_of("".join(map(digest_of_file, self.files(names))).encode())

    def compile(self, folder: Path, *inherited: int) -> list[str]:
        """Writes model.so there. Returns the names of the files of external data."""
        source = self.model
        if isinstance(source, bytes):
            (folder / "model.onnx").write_bytes(source)
            source = folder / "model.onnx"
        command = [find_compiler(), *self.arguments, "--json", "-o", str(folder / "model.so")]
        with subprocess.Popen(
            [*command, "--", str(source)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="backslashreplace",
            pass_fds=inherited,
        ) as process:
            try:
                printed = wait_showing_progress(process, source.name)
            finally:
                process.terminate()
        result = subprocess.CompletedProcess(command, process.returncode, *printed)
        sources = json.loads(output_of(result))["sources"]
        return [os.path.relpath(path, source.parent) for path in sources[1:]]


def private_folder() -> Path:
    """Its libraries get run, so nobody else may be able to write there."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnxcc")
    folder = Path(os.environ.get("ONNXCC_CACHE_DIR") or usual)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"others can write to '{folder}'")
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise PermissionError(f"no code may run from '{folder}'")
    return folder


def most_bytes() -> int:
    given = os.environ.get("ONNXCC_CACHE_BYTES", "")
    if given and not given.isdecimal():
        raise ValueError(f"ONNXCC_CACHE_BYTES is {given!r}, but must be a number of bytes")
    return int(given) if given else DEFAULT_BYTES


class Cache:
    def __init__(self) -> None:
        self.folder, self.most_bytes = private_folder(), most_bytes()

    @contextlib.contextmanager
    def _lock(self, key: str, mode: int) -> Iterator[int]:
        with (self.folder / f"{key[:2]}.lock").open("a") as file:
            fcntl.flock(file, mode)
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # The child of a fork may have the file open too.

    def _find(self, request: Request, key: str) -> Path | None:
        """A damaged entry is as good as none."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            data = request.digest_of_data(json.loads((self.folder / f"{key}.json").read_bytes()))
            for path in self.folder.glob(f"{key}-{data}-*.so"):
                if path.stem.endswith(digest_of_file(path, crc32)):
                    os.utime(path)
                    return path
        return None

    def _keep(self, request: Request, key: str, names: list[str], since: int, work: Path) -> Path:
        """A library stays out of the cache if its files have changed since it was asked for."""
        library = work / "model.so"
        with contextlib.suppress(FileNotFoundError):
            data = request.digest_of_data(names)
            if request.key() == key and all(
                path.stat().st_ctime_ns < since for path in request.files(names)
            ):
                (work / "names").write_text(json.dumps(names))
                (work / "names").replace(self.folder / f"{key}.json")
                checksum = digest_of_file(library, crc32)
                return library.replace(self.folder / f"{key}-{data}-{checksum}.so")
        return library

    def _remove(self, path: Path) -> None:
        """Leaves what another process is using."""
        with contextlib.suppress(OSError), self._lock(path.name, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if path.is_dir():
                shutil.rmtree(path)
                return
            path.unlink()
            key = path.name.partition("-")[0]
            if not any(self.folder.glob(f"{key}-*.so")):
                (self.folder / f"{key}.json").unlink()

    def prune(self) -> None:
        """Removes what killed compiles have left, and the libraries that were used longest ago."""
        hexadecimal = "[0-9a-f]"
        for path in self.folder.glob(hexadecimal * 2 + ".work"):
            self._remove(path)
        libraries = []
        for path in self.folder.glob("-".join([hexadecimal * 32] * 3) + ".so"):
            with contextlib.suppress(FileNotFoundError):
                libraries.append((path.stat().st_mtime_ns, path.stat().st_size, path))
        total = 0
        for _, size, path in sorted(libraries, reverse=True):
            total += size
            if total > self.most_bytes:
                self._remove(path)

    def use(self, request: Request, load: Callable[[Path], None]) -> None:
        key = request.key()
        with self._lock(key, fcntl.LOCK_SH):
            if found := self._find(request, key):
                return load(found)
        with self._lock(key, fcntl.LOCK_EX) as lock:
            if found := self._find(request, key):
                return load(found)
            work, since = self.folder / f"{key[:2]}.work", time.time_ns()
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            try:
                # The compiler holds the lock too, in case this process is killed before it.
                names = request.compile(work, lock)
                load(self._keep(request, key, names, since, work))
            finally:
                shutil.rmtree(work, ignore_errors=True)
        return self.prune()


def load_compiled(request: Request, load: Callable[[Path], None]) -> None:
    """Calls `load` with the library's path, which may be gone afterwards."""
    find_compiler()
    if isinstance(request.model, Path):
        request.model.open("rb").close()
    try:
        return Cache().use(request, load)
    except (OSError, RuntimeError, MissingError) as error:
        reason = str(error)
    with tempfile.TemporaryDirectory(prefix="onnxcc-") as folder:
        request.compile(Path(folder))
        load(Path(folder, "model.so"))
    return warnings.warn(
        f"onnxcc cannot keep the compiled model ({reason}), so each start compiles it again; "
        "set ONNXCC_CACHE_DIR to a folder of your own that has room",
        stacklevel=4,
    )
