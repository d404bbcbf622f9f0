import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")]

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_the_starter_run_from_an_install_outside_the_checkout(tmp_path, source):
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    requirement = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run("uv", "build", "--out-dir", "dist", CHECKOUT)  # by way of the source distribution
        requirement = next(tmp_path.glob("dist/*.whl"))
    run("uv", "venv", "env")
    run("uv", "pip", "install", "--python", "env", requirement)
    taximeter = tmp_path / "env/bin/taximeter"
    assert "[eval] 3/3 passed" in run(taximeter, "demo", "--html", "demo.html")
    assert "Okonkwo" in run(taximeter, "show", "last", "delegates")
    assert (tmp_path / "demo.html").stat().st_size > 10_000
    assert "suite.yaml" in run(taximeter, "init")
