"""Reads the suite's lists of tests."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

# What the suite's `configure` would choose for the datatype pool.
POOL_TYPES = "MPI_INT,MPI_INT:4+MPI_DOUBLE:8"
# The one setting of MPICH's that tests depend on, and its name here.
CONNECT_TIMEOUT = ("MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT", "RMPI_MCA_dpm_connect_timeout")
# C++, MPICH's own features, and benchmarks.
OTHER_FOLDERS = {"cxx", "impls", "ckpoint", "ft", "faults", "perf"}
# Lines that `configure` writes when the compiler has Cray pointers.
CONFIGURED = {"@ALLOCMEMF@": "allocmemf 1", "@ALLOCMEMFC@": "allocmemf90 1"}


@dataclass(frozen=True)
class Test:
    """One line of a list."""

    folder: str
    program: str
    ranks: int
    settings: tuple[str, ...]

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.program}"

    def values(self, key: str) -> list[str]:
        return [setting.split("=", 1)[1] for setting in self.settings if setting.startswith(f"{key}=")]

    def __str__(self) -> str:
        return " ".join([self.path, str(self.ranks), *self.settings])


def read(suite: Path, ordinary: bool, pool: bool) -> list[Test]:
    """The ordinary lines and the datatype pool's. Lines that differ only in MPICH's own variables count once."""
    tests = _read_lists(suite, ["testlist", "testlist.in"]) if ordinary else []
    if pool:
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(suite, scratch, ignore=_files, dirs_exist_ok=True)
            generate = ["sh", str(suite / "maint/gentests_dtp.sh"), f"--with-dtpools-datatypes={POOL_TYPES}"]
            subprocess.run(generate, check=True, cwd=scratch, stdout=subprocess.DEVNULL)
            tests += _read_lists(Path(scratch), ["testlist.dtp"])
    return list(dict.fromkeys(tests))


def exclusions(more: list[Path]) -> list[tuple[re.Pattern[str], str]]:
    """Patterns of lines that are not run, with the reasons."""
    lines = [line for file in [Path(__file__).with_name("exclusions.txt"), *more] for line in _content(file)]
    return [(re.compile(pattern), reason) for pattern, reason in (line.split(" : ", 1) for line in lines)]


def _files(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not Path(folder, name).is_dir()]


def _content(file: Path) -> list[str]:
    return [line for line in map(str.strip, file.read_text().splitlines()) if line and not line.startswith("#")]


def _read_lists(root: Path, names: list[str]) -> list[Test]:
    tests = []
    for file in sorted(file for name in names for file in root.rglob(name)):
        folder = file.parent.relative_to(root)
        if OTHER_FOLDERS.intersection(folder.parts):
            continue
        for line in _content(file):
            # `configure` replaces @NAME@ by a comment sign to switch a line off. A lone word names a folder.
            words = re.sub(r"@\w+@|#.*", "", CONFIGURED.get(line, line)).split()
            if len(words) > 1:
                words = [word.replace(*CONNECT_TIMEOUT) for word in words]
                settings = tuple(word for word in words[2:] if not word.startswith("env=MPIR_CVAR_"))
                tests.append(Test(str(folder), words[0], int(words[1]), settings))
    return tests
