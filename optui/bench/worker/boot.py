"""The worker's entry point, run by its path.

It makes this one package importable. Putting its parent folder on the path instead would also expose
optui's own numpy and the like, which may not suit the user's torch or Python.
"""

import os
import sys


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 (this is the user's Python, not optui's)
        sys.exit("The bench worker needs Python 3.10 or newer.")
    # Python puts a script's folder first on the path, where these files could shadow others' modules.
    if sys.path and os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):  # noqa: PTH120
        del sys.path[0]
    from pathlib import Path
    from types import ModuleType

    package = sys.modules["optui"] = ModuleType("optui")
    package.__path__ = [str(Path(__file__).resolve().parents[2])]

    from optui.bench.worker.serve import serve

    serve()


if __name__ == "__main__":
    main()
