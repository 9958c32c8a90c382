"""Rerun chapters and store their outputs: all of them, or those named on the command line."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

os.environ["TQDM_DISABLE"] = "1"

for path in map(Path, sys.argv[1:] or sorted(Path("book").rglob("[!.]*.ipynb"))):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=path.parent)
    nbformat.write(notebook, path)
    print(path)
