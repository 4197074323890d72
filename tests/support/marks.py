"""Keeps one case of each kind in the quick suite, and leaves its repetitions to `--long`."""

import pytest


def only(quick, every):
    """Parameters for `every`, marked `long` unless in `quick`. A tuple is several arguments."""
    return [
        pytest.param(
            *(each if isinstance(each, tuple) else [each]),
            marks=() if each in quick else pytest.mark.long,
        )
        for each in every
    ]


def alternating(names, others):
    """Each name with each of `others`. The quick suite has each name once, with one in turn."""
    quick = [(name, others[k % len(others)]) for k, name in enumerate(names)]
    return only(quick, [(name, other) for name in names for other in others])
