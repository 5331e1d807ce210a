"""Compiles the suite's programs.

The suite's own `configure` takes minutes and needs every MPI function to exist, so this reads its Makefile.am files
instead. Programs carry no library path: one build serves every build of rmpi that has the same constants.
"""

import hashlib
import re
import subprocess
import tempfile
import threading
from pathlib import Path

# What `configure --enable-strictmpi` finds on 64-bit Linux.
PRESENT = """DLFCN_H DOUBLE__COMPLEX FLOAT__COMPLEX GETRUSAGE H_ADDR_LIST INTTYPES_H LIMITS_H LONG_DOUBLE
    LONG_DOUBLE__COMPLEX LONG_LONG MEMORY_H MEMSET MPI_INTEGER16 MPI_IO MPI_SPAWN MPI_WIN_CREATE PTHREAD_H STDARG_H
    STDINT_H STDLIB_H STRDUP STRINGS_H STRING_H SYS_RESOURCE_H SYS_STAT_H SYS_TIME_H SYS_TYPES_H UNISTD_H USLEEP _BOOL"""
VALUES = """USE_STRICT_MPI=1 STDC_HEADERS=1 MPIO_USES_MPI_REQUEST=1 USE_LONG_DOUBLE_COMPLEX=1 POINTERINT_t=long
    THREAD_PACKAGE_NAME=THREAD_PACKAGE_POSIX SIZEOF_SHORT=2 SIZEOF_INT=4 SIZEOF_LONG=8 SIZEOF_LONG_LONG=8
    SIZEOF_MPI_OFFSET=8 SIZEOF_VOID_P=8"""
DEFINITIONS = [f"HAVE_{name}=1" for name in PRESENT.split()] + VALUES.split()
# Standard features that the suite tests only on MPICH unless told to.
FEATURES = ["-DTEST_NEIGHB_COLL", "-DTEST_HINDEXED_BLOCK"]
SUPPORT = ["util/mtest.c", "util/mtest_common.c", "util/dtypes.c", "dtpools/src/*.c"]
# The header's folder and the library, within a build.
ABIS = {"standard": ("include", "libmpi_abi.so.1"), "mpich": ("include/rmpi-mpich", "rmpi/librmpi_mpich.so")}


class BuildError(Exception):
    """The compiler's complaint."""


class Builder:
    """Builds each program once."""

    def __init__(self, suite: Path, cache: Path, profile: Path, abi: str = "standard") -> None:
        self.suite, self.profile = suite, profile
        self.include, self.library = (profile / part for part in ABIS[abi])
        header = (self.include / "mpi.h").read_text()
        self.output = cache / f"build-{digest(*re.findall(r'(?m)^(?:#define|typedef) .*', header), *DEFINITIONS)}"
        # The support code mentions functions that a test may not need, so it follows the prototypes too.
        self.support = self.output / f"support-{digest(header)}"
        self.support_lock = threading.Lock()

    def programs(self, folder: str, name: str) -> list[Path]:
        """The program `name`, and after it those that it starts."""
        sources, _ = self._recipe(folder, name)
        quoted = {word for source in sources for word in re.findall(r'"(?:\./)?(\w+)"', _text(source))}
        started = [word for word in sorted(quoted - {name}) if (self.suite / folder / f"{word}.c").exists()]
        return [self._program(folder, each) for each in [name, *(started if "spawn" in folder else [])]]

    def _variables(self, folder: str) -> dict[str, str]:
        makefile = _text(self.suite / folder / "Makefile.am").replace("\\\n", " ")
        return dict(re.findall(r"(?m)^(\w+)[ \t]*=(.*)", makefile))

    def _recipe(self, folder: str, name: str) -> tuple[list[Path], list[str]]:
        variables = self._variables(folder)
        sources = variables.get(f"{name}_SOURCES", f"{name}.c").split()
        flags = [flag for flag in variables.get(f"{name}_CPPFLAGS", "").split() if flag.startswith("-D")]
        return [self.suite / folder / source for source in sources if source.endswith(".c")], flags

    def _program(self, folder: str, name: str) -> Path:
        program = self.output / folder / name
        if not program.exists():
            sources, flags = self._recipe(folder, name)
            threads = folder.startswith("threads")
            support = self._support_objects("util/mtest_thread.c" if threads else "util/mtest_single.c")
            flags += ["-DMTEST_USE_THREAD"] * threads + ["-Werror=implicit-function-declaration", *FEATURES]
            link = ["-Wl,--gc-sections", str(self.library), "-lm", "-ldl"]
            self._compile(program, [*flags, *map(str, sources + support), *link])
        return program

    def _support_objects(self, flavour: str) -> list[Path]:
        sources = [source for pattern in [*SUPPORT, flavour] for source in sorted(self.suite.glob(pattern))]
        objects = {
            source: self.support / f"{source.stem}.o" for source in [*sources, Path(__file__).with_name("loaded.c")]
        }
        with self.support_lock:
            # The sources include these, but the definitions come on the command line.
            for name in ["include/mpitestconf.h", "dtpools/dtpoolsconf.h"]:
                (self.suite / name).touch()
            for source, target in objects.items():
                if not target.exists():
                    # The pool's loops over every byte are most of the time that its tests take.
                    speed = "-O1" if "dtpools" in source.name else "-O0"
                    self._compile(target, ["-c", "-ffunction-sections", "-fdata-sections", speed, str(source)])
        return list(objects.values())

    def _compile(self, target: Path, arguments: list[str]) -> None:
        folders = [self.include, self.suite / "include", self.suite / "dtpools/include"]
        command = ["cc", "-g1", "-pthread", "-fPIC", *(f"-I{folder}" for folder in folders)]
        command += [f"-D{definition}" for definition in DEFINITIONS]
        target.parent.mkdir(parents=True, exist_ok=True)
        # Several runs may share the cache, so a file appears only when it is whole.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            fresh = Path(scratch, target.name)
            done = subprocess.run([*command, *arguments, "-o", str(fresh)], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                causes = [line for line in done.stderr.splitlines() if re.search("error|undefined reference", line)]
                raise BuildError("\n".join(causes) or done.stderr)
            fresh.replace(target)


def _text(file: Path) -> str:
    return file.read_text(errors="replace")


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]
