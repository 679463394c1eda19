"""Process-level setup of a command: signals, arguments on Windows, threads and the garbage collector."""

import _thread
import atexit
import gc
import glob
import io
import os
import signal
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

INTERRUPTED_EXIT_CODE = 130


@contextmanager
def exit_quietly_on_interrupt() -> Generator[None]:
    """Exit with `INTERRUPTED_EXIT_CODE` and no traceback after SIGINT or SIGTERM.

    Both signals unwind the stack, which deletes staging directories. A library that is interrupted during its import
    may raise a different exception, so the signal is recorded.
    """
    was_received = was_dropped = False

    def handle_signal(_: int, frame: FrameType | None) -> None:
        nonlocal was_received, was_dropped
        if not (frame and frame.f_code is handle_unraisable.__code__):  # raising there would lose the signal
            was_received, was_dropped = True, False
            raise KeyboardInterrupt

    def resend_signal() -> None:
        while was_dropped:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(0.01)

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        """Resend the signal if Python discarded its exception in a finaliser, such as the one after each import."""
        nonlocal was_dropped
        if unraisable.exc_type is KeyboardInterrupt:
            was_dropped = True
            _thread.start_new_thread(resend_signal, ())  # `threading` would block in interruptible frames
        else:
            sys.__unraisablehook__(unraisable)

    is_sigint_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    signal_numbers = [signal.SIGTERM] if is_sigint_ignored else [signal.SIGTERM, signal.SIGINT]
    for signal_number in signal_numbers:
        signal.signal(signal_number, handle_signal)
    sys.unraisablehook = handle_unraisable
    try:
        yield
    except BaseException:
        if was_received:
            sys.exit(INTERRUPTED_EXIT_CODE)
        raise
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_DFL)


def configure_process(args: Sequence[str]) -> None:
    """Configure stdout, BLAS threads and garbage collection for the command in `args`. NumPy must not be loaded yet."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Only fitting has matrices large enough for BLAS's threads. Elsewhere they busy-wait and waste a core.
    if not {"train", "grow", "evaluate"}.intersection(args[:1]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collection during imports and at exit takes up to a tenth of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def expand_shell_patterns(args: Sequence[str]) -> Iterator[str]:
    """Expand ``*``, ``?`` and a leading ``~``, which the shells of Windows leave to the program.

    Windows file names cannot contain ``*`` or ``?``. They can contain brackets, ``$`` and ``%``, so those are literal.
    """
    for arg in args:
        if arg == "~" or arg.startswith(("~/", "~\\")):
            arg = os.path.expanduser(arg)  # noqa: PTH111
        yield from sorted(glob.glob(arg.replace("[", "[[]"), recursive=True)) or [arg]  # noqa: PTH207
