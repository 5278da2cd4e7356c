"""The curl and Python examples of the manual, run against a real server."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / name for name in ("README.md", "docs/api.md", "docs/files.md")]
SHELLS = ("sh", "bash", "shell")
ADDRESS = re.compile(r"(http://)?(127\.0\.0\.1|localhost):8000")
SETS_UP = re.compile(r"^\s*(scripts/|docker |git |pip |cd |pyrafill ).*$", re.MULTILINE)
# An error status fails the example, which it does not for curl itself.
STRICT_SHELL = 'set -eo pipefail; curl() { command curl --fail-with-body -sS --noproxy "*" "$@"; }\n'


def examples(page, languages):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return "\n".join(code for language, code in blocks if language in languages)


def pages_with(*languages):
    return [page for page in PAGES if ADDRESS.search(examples(page, languages))]


def run(command, code, server, folder):
    (folder / "survey.csv").write_text("age,income\n31,3100\n45,\n52,5300\n,2500\n38,3900\n")
    done = subprocess.run(
        command, input=ADDRESS.sub(server.url, code), cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-2000:]


@pytest.mark.skipif(shutil.which("curl") is None, reason="curl is not installed")
@pytest.mark.parametrize("page", pages_with(*SHELLS), ids=lambda page: page.name)
def test_curl_examples(page, server, tmp_path):
    commands = SETS_UP.sub("", examples(page, SHELLS))
    assert "curl" in commands
    run(["bash"], STRICT_SHELL + commands, server, tmp_path)


@pytest.mark.parametrize("page", pages_with("python"), ids=lambda page: page.name)
def test_python_examples(page, server, tmp_path):
    run([sys.executable, "-"], examples(page, ("python",)), server, tmp_path)


@pytest.mark.skipif(shutil.which("Rscript") is None, reason="R, with httr2 and mice, is not installed")
def test_the_r_example(server, tmp_path):
    if subprocess.run(["Rscript", "-e", "library(httr2); library(mice)"], capture_output=True).returncode:
        pytest.skip("R lacks httr2 or mice")
    run(["Rscript", "-"], examples(ROOT / "docs/api.md", ("r",)), server, tmp_path)
