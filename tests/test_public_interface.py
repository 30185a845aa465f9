"""Nothing is public by accident. To add to the interface, run this file and read what it changes."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import typer.main

import stridewise as sw
from stridewise._cli.app import app

PINNED = Path(__file__).with_name("public_interface.txt")


def signature(function):
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(plain))


def names(module):
    for name in dir(module):
        value = getattr(module, name)
        if name.startswith("_") or getattr(value, "__name__", "") == f"{module.__name__}.{name}":
            continue
        if inspect.isclass(value):
            yield f"{module.__name__}.{name}: {' '.join(n for n in dir(value) if not n.startswith('_'))}"
        else:
            yield f"{module.__name__}.{name}{signature(value) if callable(value) else ''}"


def commands(command, words):
    flags = [flag for parameter in command.params for flag in parameter.opts]
    yield " ".join([words, *flags])
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from commands(inner, f"{words} {name}")


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def interface():
    lines = [line for module in public_modules(sw) for line in names(module)]
    return [*lines, *commands(typer.main.get_command(app), "$ stridewise")]


def test_the_interface_is_the_pinned_one():
    assert interface() == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n")
