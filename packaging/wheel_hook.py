"""Fills the wheel with rmpi's one layout, which pip then unpacks into the environment's prefix."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def forwarder(name: Path, library: Path) -> None:
    """Writes an empty library that only needs `library`. A copy would be a second MPI in the same process."""
    link = ["cc", "-shared", "-nostdlib", "-xassembler", os.devnull, "-xnone", "-Wl,-z,noexecstack"]
    folder = os.path.relpath(library.parent, name.parent)
    with tempfile.TemporaryDirectory() as scratch:
        # The library's own soname may be the forwarder's name, so a stand-in gives the linker its file name instead.
        stand_in = Path(scratch, library.name)
        subprocess.run([*link, f"-Wl,-soname,{library.name}", "-o", stand_in], check=True)
        options = f"-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN/{folder}"
        subprocess.run([*link, options, stand_in, "-o", name], check=True)


def replace_links(prefix: Path) -> None:
    """A wheel cannot hold symbolic links."""
    for name, target in {path: path.resolve() for path in prefix.rglob("*") if path.is_symlink()}.items():
        name.unlink()
        if name.parent.name == "bin":
            shutil.copy(target, name)
        else:
            forwarder(name, target)


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        prefix = Path(self.scratch.name)
        subprocess.run([Path(self.root, "scripts/package"), "--prefix", prefix], check=True)
        # mpi4py's wheel looks for this name in the environment, so it then works without mpiexec too.
        (prefix / "lib/libmpi.so.12").symlink_to("rmpi/libmpi.so.12")
        replace_links(prefix)
        files = [path for path in prefix.rglob("*") if path.is_file()]
        build_data["shared_data"] = {str(path): str(path.relative_to(prefix)) for path in files}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
