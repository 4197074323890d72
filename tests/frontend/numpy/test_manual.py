"""The table in docs/functions.md lists exactly what can be traced."""

import importlib
import operator
import pkgutil
import re

import numpy as np
from commands import ROOT
from tracing import traced

import castwise as cw
from castwise.frontend import numpy as functions
from castwise.frontend.numpy.catalogue import NUMPY


def is_traceable(ufunc):
    loops = [loop for loop in ufunc.types if loop[0] in "dl"]
    if not loops:
        return False
    try:
        traced(ufunc, *(np.ones((2, 2), code) for code in loops[0][: ufunc.nin]))
    except cw.Error:
        return False
    return True


def test_the_list_is_complete_and_true():
    page = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
    table = page.split("## Supported functions\n\n")[1].split("\n\n")[0].split("\n", 1)[1]
    listed = {operator.attrgetter(name)(np) for name in re.findall(r"`([\w.]+)`", table)}
    methods = [np.ufunc, *vars(np.ndarray).values()]
    entered = {function for function in NUMPY if function not in methods}
    ufuncs = {each for each in vars(np).values() if isinstance(each, np.ufunc)}
    assert listed == entered | set(filter(is_traceable, ufuncs))


def test_the_catalogue_has_every_modules_functions():
    found = pkgutil.walk_packages(functions.__path__, f"{functions.__name__}.")
    modules = (importlib.import_module(each.name) for each in found)
    assert NUMPY.keys() == {each for module in modules for each in vars(module).get("LIBRARY", ())}
