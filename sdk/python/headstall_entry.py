"""The module that `headstall plugin build` compiles. It exports what `app.py` does.

Its top runs once, in the build, and each call starts from the state that it leaves.
"""

import contextlib
import dis
import importlib
import inspect
import io
import random
import sys
from abc import ABCMeta
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType

import app
from contract import exports
from contract.imports import log


class Log(io.TextIOBase):
    """Stands in for stdout, so that `print` writes to the plugin's log."""

    line = ""

    def write(self, text: str) -> int:
        *lines, self.line = (self.line + text).split("\n")
        for line in lines:
            log.write(log.Level.INFO, line)
        return len(text)


def imports_in(code: CodeType, package: str) -> Iterator[tuple[str, str]]:
    """Each module that `code` or a function in it may import, with the importing package."""
    steps = list(dis.get_instructions(code))
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            dots = "." * level.argval if isinstance(level.argval, int) else ""
            yield dots + step.argval, package
            prefix = dots + (step.argval and f"{step.argval}.")
            for name in names.argval if isinstance(names.argval, tuple) else ():
                yield prefix + name, package
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_in(constant, package)


def code_of(module: ModuleType) -> CodeType | None:
    get_code = getattr(getattr(module, "__loader__", None), "get_code", None)
    return get_code(module.__name__) if get_code else None


def import_late_modules() -> None:
    """A plugin has no files, so what a function would import later must be loaded now."""
    seen = {__name__, "__main__"}
    while names := sys.modules.keys() - seen:
        seen |= names
        for name in names:
            if name.partition(".")[0] in {*sys.stdlib_module_names, "contract"}:
                continue
            module = sys.modules[name]
            code = code_of(module) if module.__name__ == name else None
            for late, package in imports_in(code, module.__package__ or "") if code else ():
                # Most that fail are optional, or for another platform.
                with contextlib.suppress(Exception):
                    importlib.import_module(late, package)


def with_fresh_randomness(given: type, method: str) -> Callable[..., object]:
    """Every call would otherwise draw the same numbers."""

    def call(self: object, *arguments: object) -> object:
        random.seed()
        return inspect.getattr_static(given, method).__get__(self)(*arguments)

    return call


def export(name: str, interface: ABCMeta) -> type:
    given = getattr(app, name, None)
    if given is None:
        raise TypeError(f"app.py has no class `{name}`, which its plugin.toml calls for")
    methods = sorted(interface.__abstractmethods__)
    for method in methods:
        if getattr(given, method, None) in (None, getattr(interface, method)):
            raise TypeError(f"the class `{name}` in app.py has no method `{method}`")
    return type(name, (given,), {one: with_fresh_randomness(given, one) for one in methods})


for name, interface in vars(exports).items():
    if isinstance(interface, ABCMeta) and interface.__module__ == exports.__name__:
        globals()[name] = export(name, interface)

# The standard library loads these by a name that it computes, or inside a function.
for name in ["_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1", "heapq"]:
    importlib.import_module(name)
import_late_modules()
sys.stdout = Log()
