"""The table in docs/functions.md lists exactly what of SciPy can be traced."""

import importlib
import inspect
import pkgutil
import re

import numpy as np
import scipy.special
from commands import ROOT
from tracing import traced

import castwise as cw
from castwise.frontend import scipy as functions
from castwise.frontend.scipy import names
from castwise.frontend.scipy.catalogue import SCIPY


def is_traceable(ufunc):
    try:
        traced(ufunc, *[np.ones(2)] * ufunc.nin)
    except cw.Error:
        return False
    return True


def test_the_list_is_complete_and_true():
    """Each row has a module in its first cell, and names from it in its second."""
    page = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
    table = re.search(r"^## SciPy\n.*?^(\|.*?)\n\n", page, re.MULTILINE | re.DOTALL)[1]
    cells = (re.findall(r"`([\w.]+)`", row) for row in table.splitlines()[2:])
    listed = {pkgutil.resolve_name(f"{row[0]}.{name}") for row in cells for name in row[1:]}
    own = (each for each in vars(scipy.special).values() if names.names_of(each))
    ufuncs = {each for each in own if isinstance(names.ufunc_in(each), np.ufunc)}
    traceable = {each for each in ufuncs if is_traceable(names.ufunc_in(each))}
    assert listed == set(map(pkgutil.resolve_name, SCIPY)) | traceable


def test_the_catalogue_has_every_modules_functions():
    found = pkgutil.walk_packages(functions.__path__, f"{functions.__name__}.")
    modules = (importlib.import_module(each.name) for each in found)
    assert SCIPY.keys() == {each for module in modules for each in vars(module).get("LIBRARY", ())}


def test_each_name_leads_to_an_object_that_is_known_by_it():
    unknown = [n for n in SCIPY if not SCIPY.keys() & names.names_of(pkgutil.resolve_name(n))]
    assert unknown == []


def parameters(function):
    return inspect.signature(function).parameters.values()


def test_each_function_takes_scipys_parameters():
    missing = {}
    for name, ours in SCIPY.items():
        original = pkgutil.resolve_name(name)
        if not inspect.isfunction(inspect.unwrap(original)):
            continue
        theirs = [p.name for p in parameters(original) if p.kind is p.POSITIONAL_OR_KEYWORD]
        own = [p.name for p in parameters(ours) if p.kind is p.POSITIONAL_OR_KEYWORD]
        named = {p.name for p in parameters(original) if p.kind is p.KEYWORD_ONLY}
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters(ours))
        fits = own[: len(theirs)] == theirs and named <= {p.name for p in parameters(ours)}
        if not (fits or takes_any):
            missing[name] = inspect.signature(original)
    assert missing == {}
