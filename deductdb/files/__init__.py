"""Files as people save them: reading them as tables, and writing answers to them."""

from importlib import import_module
from typing import TYPE_CHECKING

from deductdb.files.options import FileOptions

__all__ = ["FileOptions", "load_file", "read_file", "write_file"]

if TYPE_CHECKING:
    from deductdb.files.exporting import write_file
    from deductdb.files.importing import load_file, read_file
else:

    def __getattr__(name):
        """Printing an answer should not wait for the readers to be imported."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "exporting" if name == "write_file" else "importing"
        return getattr(import_module(f"{__name__}.{home}"), name)
