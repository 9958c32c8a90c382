"""New processes: the import, and the README's example with and without numba's cache."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mlsme
from tests.benchmarks.timing import shown

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]


def rows():
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "mlsme")
        shutil.copytree(
            Path(mlsme.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
        )

        def run(case, code, **settings):
            start = time.perf_counter()
            command = [sys.executable, "-c", code]
            subprocess.run(
                command, cwd=folder, env=os.environ | settings, check=True, capture_output=True
            )
            return {"case": case, "time": shown(time.perf_counter() - start)}

        yield run("The README's example, the very first time", EXAMPLE)
        yield run("The example again", EXAMPLE)
        yield run("`import mlsme`", "import mlsme")

        # A file in the place of each cache folder is read-only even to the superuser.
        for source in {path.parent for path in copy.rglob("*.py")}:
            shutil.rmtree(source / "__pycache__", ignore_errors=True)
            (source / "__pycache__").touch()
        yield run("Read-only install, the first time", EXAMPLE, XDG_CACHE_HOME=folder)
        yield run("Read-only install, again", EXAMPLE, XDG_CACHE_HOME=folder)
        yield run("Read-only install and home, every time", EXAMPLE, XDG_CACHE_HOME=os.devnull)
