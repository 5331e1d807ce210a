"""Compiles the programs of the suite's Fortran folders with rmpifort."""

import re
import subprocess
import tempfile
import threading
from pathlib import Path

from .build import Builder, BuildError, digest

# Each folder's support code.
SUPPORT = {"f77": "util/mtest_f77.f", "f90": "util/mtest_f90.f90", "f08": "util/mtest_f08.f90"}
# What `configure` puts into the suite's include files.
SUBSTITUTIONS = {"@F77_MPI_ADDRESS@": "integer*8", "@F77_MPI_OFFSET@": "integer*8"}


def _language(folder: str) -> str | None:
    return next((part for part in folder.split("/") if part in SUPPORT), None)


class FortranBuilder(Builder):
    """Builds the Fortran programs too."""

    def __init__(self, suite: Path, cache: Path, profile: Path) -> None:
        super().__init__(suite, cache, profile)
        self.generation_lock = threading.Lock()

    def programs(self, folder: str, name: str) -> list[Path]:
        # A Fortran test starts no program but itself.
        return [self._program(folder, name)] if _language(folder) else super().programs(folder, name)

    def _program(self, folder: str, name: str) -> Path:
        language = _language(folder)
        if language is None:
            return super()._program(folder, name)
        output = self.output / f"fortran-{digest((self.profile / 'include/mpif.h').read_text())}"
        program = output / folder / name
        if program.exists():
            return program

        generated = self._generated(folder)
        default = f"{name}.f" if language == "f77" else f"{name}.f90"
        words = self._variables(folder).get(f"{name}_SOURCES", default).split()
        # The suite's build copies a few C halves from the older languages, over any that are there.
        own, older = self.suite / folder, [self.suite / folder.replace(language, each) for each in ["f90", "f77"]]
        copied = re.findall(r"(?m)^\tcp .* (\S+)$", (own / "Makefile.am").read_text())
        sources = []
        for word in words:
            places = older if word in copied else [generated, own]
            sources.append(next((place / word for place in places if (place / word).exists()), own / word))
        objects = []
        for source in [source for source in sources if source.suffix == ".c"]:
            objects.append(output / folder / f"{source.stem}.o")
            self._compile(objects[-1], ["-c", "-DF77_NAME_LOWER_USCORE", str(source)])
        if len(objects) == len(sources):
            objects += self._support_objects("util/mtest_single.c")
        else:
            support, loaded = output / f"{language}.o", output / "loaded.o"
            with self.generation_lock:
                if not support.exists():
                    self._compile(loaded, ["-c", str(Path(__file__).with_name("loaded.c"))])
                    self._fortran(support, ["-c", str(self.suite / SUPPORT[language])])
            objects += [support, loaded]
        inputs = [source for source in sources if source.suffix != ".c"] + objects
        includes = [f"-I{generated}", f"-I{self._generated('f77/attr')}"]
        self._fortran(program, [*includes, "-fcray-pointer", "-Wl,--gc-sections", *map(str, inputs)])
        return program

    def _generated(self, folder: str) -> Path:
        """A folder with the include files and sources that the suite's own build would make."""
        generated, sources = self.output / "generated" / folder, self.suite / folder
        with self.generation_lock:
            if not generated.exists():
                generated.parent.mkdir(parents=True, exist_ok=True)
                fresh = Path(tempfile.mkdtemp(dir=generated.parent))
                for template in sources.glob("*.h.in"):
                    text = template.read_text()
                    for variable, value in SUBSTITUTIONS.items():
                        text = text.replace(variable, value)
                    (fresh / template.stem).write_text(text)
                if folder == "f90/io":
                    # Rules of the suite's make these two from those of f77, which they find by a relative path.
                    (fresh / "f77").symlink_to(self.suite / "f77")
                    rules, sources = sources / "Makefile.ap", fresh / folder
                    sources.mkdir(parents=True)
                    targets = [f"./ioharness.{kind}" for kind in ["defn", "tlt"]]
                    subprocess.run(["make", "-sf", rules, "srcdir=.", *targets], cwd=sources, check=True)
                if (sources / "ioharness.defn").exists():
                    merge = ["perl", "-e", "do shift; die $@ if $@", "--", str(self.suite / "maint/testmerge.in")]
                    merge += [f"-defn={self.suite}/maint/common.defn", f"{sources}/ioharness.defn"]
                    subprocess.run(
                        [*merge, f"{sources}/ioharness.tlt"], cwd=fresh, check=True, stdout=subprocess.DEVNULL
                    )
                fresh.rename(generated)
        return generated

    def _fortran(self, target: Path, arguments: list[str]) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            command = [str(self.profile / "rmpifort"), "-g1", "-w", "-fPIC", *arguments, "-o", target.name]
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise BuildError("\n".join(filter(str.strip, done.stderr.splitlines())))
            Path(scratch, target.name).replace(target)
