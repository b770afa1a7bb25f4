"""Lazy imports of modules that need an optional extra."""

from importlib import import_module
from types import ModuleType

from talkproof.exceptions import SetupError


def import_optional_module(extra: str, module_name: str) -> ModuleType:
    """Import `talkproof.<module_name>`, or raise a SetupError that names the missing `extra`."""
    try:
        return import_module(f"talkproof.{module_name}")
    except ModuleNotFoundError as error:
        raise SetupError(
            f"This needs the {extra} extra ({error}). In a clone, run: pip install '.[{extra}]'"
        ) from error
