"""Gets packages from the system's Debian mirror, and keeps what is built from them."""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from model import SKIP_STATUS

RELEASE = platform.freedesktop_os_release()
CODENAME = RELEASE.get("VERSION_CODENAME", "")
CACHE = Path(os.environ.get("ORIEL_SUITES_CACHE", "~/.cache/oriel-suites")).expanduser().resolve()
SOURCE_CODENAME = "bookworm"  # whatever the system, since sources differ in layout
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def skip(reason: str) -> None:
    print(reason)
    sys.exit(SKIP_STATUS)


def call(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(
        command, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout[-3000:]}")
    return done.stdout


def install(*packages: str) -> None:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
    states = subprocess.run(query, text=True, capture_output=True, check=False).stdout.split()
    if states.count("installed") == len(packages):
        return
    if os.geteuid() != 0:
        skip(f"as root, run: apt-get install {' '.join(packages)}")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qy", "-oDPkg::Lock::Timeout=300"]
    call(*apt, "update")
    call(*apt, "install", "--no-install-recommends", *packages)


def mirror() -> str:
    targets = call(
        "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"
    )
    for line in targets.splitlines():
        if line.endswith(f" {CODENAME}"):
            return line.split()[0]
    sys.exit(f"apt has no source for {CODENAME}")


def source(package: str) -> Path:
    """Unpacks a source package, through an apt state of its own: the system's stays as it is."""
    tree = CACHE / "src" / package
    if tree.exists():
        return tree
    install("dpkg-dev")
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        state = Path(scratch)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(
            f"deb-src [signed-by={KEYRING}] {mirror()} {SOURCE_CODENAME} main\n"
        )
        apt = ["apt-get", "-q", f"-oDir::Etc::SourceList={state}/sources.list"]
        apt += ["-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={state}/lists"]
        apt += [f"-oDir::Cache={state}"]
        call(*apt, "update")
        call(*apt, "source", "--download-only", package, cwd=state)
        call("dpkg-source", "-x", next(state.glob("*.dsc")), state / "tree")
        tree.parent.mkdir(exist_ok=True)
        (state / "tree").rename(tree)
    return tree
