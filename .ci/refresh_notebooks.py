"""Rerun chapters and store their outputs: all of them, or those named on the command line."""

import os
import re
import sys
from glob import glob
from pathlib import Path

import nbformat
from nbclient import NotebookClient

os.environ["TQDM_DISABLE"] = "1"

for path in map(Path, sys.argv[1:] or sorted(glob("book/**/*.ipynb", recursive=True))):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=path.parent)
    # pandas names and prints a styled table at random, which would fill the diff.
    text = re.sub(r"(Styler at 0x)[0-9a-f]+", r"\g<1>0", nbformat.writes(notebook))
    for number, name in enumerate(dict.fromkeys(re.findall(r"T_[0-9a-f]{5}", text))):
        text = text.replace(name, f"T_{number:05}")
    path.write_text(text + "\n", encoding="utf-8")
    print(path)
