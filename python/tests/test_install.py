"""The package installs from a wheel and from a git URL. Its dependencies and its build tool come from this environment."""

import os
import shutil
import subprocess
import sys

import pytest
from serving import ROOT

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
PROGRAM = """
import sys, flightlake, sqlalchemy
with sqlalchemy.create_engine(sys.argv[1]).connect() as connection:
    print(flightlake.__file__, connection.exec_driver_sql("SELECT 6 * 7").scalar())
"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(directory):
    output_of(*PIP, "wheel", *OFFLINE, "--wheel-dir", directory, ROOT / "python")
    return next(directory.glob("flightlake-*-py3-none-any.whl"))


def git_url(directory):
    """Commits the package as it is now, which the checkout's own history may not have."""
    repository = directory / "repository"
    shutil.copytree(ROOT / "python", repository / "python", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(ROOT / ".gitignore", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "The package"]):
        output_of(*git, *arguments)
    # Older versions of pip take a URL without a host for a path.
    return f"flightlake[sqlalchemy] @ git+file://localhost{repository}#subdirectory=python"


def files_under(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_install(shared_server, tmp_path, source):
    site = tmp_path / "site"
    output_of(*PIP, "install", *OFFLINE, "--target", site, source(tmp_path))
    assert files_under(ROOT / "python/src") <= files_under(site)

    url = f"flightlake://{shared_server.host}:{shared_server.port}"
    printed = output_of(sys.executable, "-c", PROGRAM, url, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert printed == f"{site}/flightlake/__init__.py 42\n"
