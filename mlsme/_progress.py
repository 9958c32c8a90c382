"""The one progress bar."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress(total: float, title: str) -> "tqdm[NoReturn]":
    """A bar that appears after a second, in a terminal or a notebook but not in a log."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    if "ipykernel" in sys.modules:
        return tqdm(total=total, desc=title, bar_format=layout, delay=1, leave=False)
    return tqdm(total=total, desc=title, bar_format=layout, delay=1, leave=False, disable=None)
