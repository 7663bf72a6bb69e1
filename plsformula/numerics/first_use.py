"""Explaining and shortening the wait while numba compiles the kernels, once after installation.

numba sends a "numba:compile" event whenever it finds no cached machine code for a function. The
first such event for one of this package's functions shows that a long compilation has begun.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import joblib
from numba.core import event
from tqdm import tqdm

from plsformula.progress import is_interactive

#: The message that explains the wait.
NOTICE = "Compiling plsformula's numerical code. This happens once, and takes 10 to 20 seconds."
#: The program that a second Python process runs, to compile the spike-and-slab sampler.
_COMPILE_SAMPLER = "from plsformula.drivers.procedure import compile_sampler; compile_sampler()"


class _OnFirstCompilation(event.Listener):
    """Calls `action` once, when numba first starts to compile one of this package's functions."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._has_acted = False

    def on_start(self, compilation: event.Event) -> None:
        """Call the action, unless that was done before or the function is another package's."""
        module = compilation.data["dispatcher"].py_func.__module__
        if not self._has_acted and str(module).startswith("plsformula."):
            self._has_acted = True
            self._action()

    def on_end(self, compilation: event.Event) -> None:
        """Do nothing. numba requires every listener to have this method."""


def announce_compiling() -> None:
    """Arrange for `NOTICE` to be shown, in a terminal or a notebook, if compilation begins."""

    def show_notice() -> None:
        if is_interactive():
            tqdm.write(NOTICE, file=sys.stderr)  # Unlike print, this does not garble a bar.

    event.register("numba:compile", _OnFirstCompilation(show_notice))


@contextmanager
def precompiling_sampler() -> Iterator[None]:
    """If the enclosed code starts to compile, have a second process compile the sampler meanwhile.

    An analysis needs the spike-and-slab sampler last. Its machine code reaches this process through
    numba's cache on disk, and if it is not ready by then, this process compiles it as usual. The
    second process is ended when the enclosed code finishes.
    """
    with ExitStack() as stack:

        def start_process() -> None:
            if joblib.cpu_count() > 1:
                # With -P, files in the working directory cannot shadow the modules imported.
                command = [sys.executable, "-P", "-c", _COMPILE_SAMPLER]
                process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
                stack.enter_context(process)
                stack.callback(process.terminate)

        listener = _OnFirstCompilation(start_process)
        stack.enter_context(event.install_listener("numba:compile", listener))
        yield
