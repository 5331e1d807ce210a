"""Gets the suite from the distribution's source package."""

import fcntl
import platform
import subprocess
import tempfile
from pathlib import Path


def fetch(cache: Path) -> Path:
    """The suite's folder in `cache`, downloaded if it is not there yet."""
    suite = cache / "source"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not suite.exists():
            print("downloading the source package mpich", flush=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _download(Path(scratch)).rename(suite)
    return suite


def _download(scratch: Path) -> Path:
    """Runs apt with sources and lists of its own, so that the system's stay as they are."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
    known = subprocess.run(query, check=True, capture_output=True, text=True).stdout.splitlines()
    sources = {f"deb-src {line}\n" for line in known if line.split()[1:2] == [release]}
    if not sources:
        raise OSError(f"apt has no source for the release '{release}'")
    (scratch / "sources.list").write_text("".join(sorted(sources)))
    # apt downloads as a user of its own, which must reach the folder.
    scratch.chmod(0o755)
    (scratch / "lists/partial").mkdir(parents=True)
    apt = [
        "apt-get",
        "-qq",
        f"-oDir::Etc::SourceList={scratch}/sources.list",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={scratch}/lists",
        f"-oDir::Cache={scratch}",
    ]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "--download-only", "mpich"], check=True, cwd=scratch)
    archive = next(scratch.glob("mpich_*.orig.tar.*"))
    unpack = ["tar", "-xf", str(archive), "--no-same-owner", "--strip-components=1", "--wildcards", "*/test/mpi"]
    subprocess.run(unpack, check=True, cwd=scratch)
    return scratch / "test/mpi"
