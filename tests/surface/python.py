"""The Python names, and the JSON keys that the results' annotations give."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Mapping, Sequence
from importlib import import_module

import bqkeep
from tests.surface import docs


def names(listed, sandbox):
    mentioned = {word for name in listed if name.startswith("python ") for word in re.findall(r"\w+", name)}
    found = {f"bqkeep.{name}" for name in bqkeep.__all__}
    for name, value in _exported().items():
        if dataclasses.is_dataclass(value):
            found |= {f"bqkeep.{name}.{field.name}" for field in dataclasses.fields(value)}
    error = bqkeep.BqkeepError("object", "code", "reason", "remedy")
    for prefix, owner, page in [
        ("bqkeep.BqkeepError", error, "python"),
        ("bqkeep.Keep", bqkeep.Keep, "python"),
        ("bqkeep.sandbox.Sandbox", sandbox, "sandbox"),
    ]:
        documented = docs.words(r"[a-z]\w*", page)
        documented |= {word for word in mentioned if f"python {prefix}.{word}" in listed}
        for member in documented.intersection(dir(owner)):
            found |= _with_parameters(f"{prefix}.{member}", getattr(owner, member))
    found |= _with_parameters("bqkeep.Keep", bqkeep.Keep)
    return {f"python {name}" for name in found} | _imports(listed)


def result_keys(method, prefix=""):
    """The JSON keys of what a method of `Keep` returns, at every depth."""
    function = getattr(bqkeep.Keep, method)
    plain, *_ = *typing.get_overloads(function), function
    returned = inspect.signature(plain).return_annotation
    holder = type("Holder", (), {"__annotations__": {"returned": returned}})
    return keys(typing.get_type_hints(holder, _exported())["returned"], prefix)


def keys(kind, path, within=()):
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return keys(inner[1], f"{path}.*", within)
    if origin:
        path += "[]" if isinstance(origin, type) and issubclass(origin, Sequence) else ""
        return {key for one in inner for key in keys(one, path, within)}
    # A reference to a table is written as its text.
    if not dataclasses.is_dataclass(kind) or kind in within or "__str__" in vars(kind):
        return set()
    hints, found = typing.get_type_hints(kind), set()
    for field in dataclasses.fields(kind):
        key = f"{path}.{field.name}".lstrip(".")
        found |= {key} | keys(hints[field.name], key, (*within, kind))
    return found


def _exported():
    return {name: getattr(bqkeep, name) for name in bqkeep.__all__}


def _imports(listed):
    """What the docs and the Glue script import from a submodule. A copy of that script is in users' jobs."""
    text = "\n".join([*docs.code(), (docs.ROOT / "deploy/glue/job.py").read_text(), *listed])
    found = set()
    for module, name in set(re.findall(r"from (bqkeep\.[\w.]+) import (\w+)", text)):
        try:
            value = getattr(import_module(module), name)
        except (ImportError, AttributeError):
            continue
        found |= _with_parameters(f"from {module} import {name}", value)
    return found


def _with_parameters(name, value):
    """`f(x=)` is a keyword, and `f(1: x)` the first positional parameter."""
    found = {name}
    if not inspect.isroutine(value) and not inspect.isclass(value):
        return found
    parameters = [one for one in inspect.signature(value).parameters.values() if one.name != "self"]
    for place, one in enumerate(parameters, 1):
        if one.kind is one.VAR_POSITIONAL:
            found.add(f"{name}({place}: *)")
        if one.kind <= one.POSITIONAL_OR_KEYWORD:
            found.add(f"{name}({place}: {one.name})")
        if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            found.add(f"{name}({one.name}=)")
    return found
