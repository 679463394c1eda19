"""The command line. Each group of commands has a module, which registers them on its ``app``.

A command calls the API and formats the result. It imports the API lazily, so that ``--help`` loads no NumPy.
"""

import sys
from collections.abc import Sequence

from mirkdd.cli import process
from mirkdd.errors import MirkddError

# These load typer, which must wait until `main` has installed the signal handlers.
lazy from mirkdd.cli.app import app as root_app
lazy from mirkdd.cli.options import reject_empty_arguments
lazy from mirkdd.cli.output import print_error


def main(args: Sequence[str] | None = None) -> None:
    """Run the command in `args`, by default `sys.argv`.

    The exit status is 0 on success, 1 on failure, 2 on a usage error and 130 if interrupted.
    """
    if args is not None:
        _run_command(args)
        return
    with process.exit_quietly_on_interrupt():
        args = list(process.expand_shell_patterns(sys.argv[1:])) if sys.platform == "win32" else sys.argv[1:]
        process.configure_process(args)
        _run_command(args)


def _run_command(args: Sequence[str]) -> None:
    try:
        reject_empty_arguments(args)
        root_app(args, prog_name="mirkdd")
    except (MirkddError, OSError) as error:
        print_error(error)
        sys.exit(1)
    except MemoryError:
        print_error("there is not enough memory for this command; free some, or process less input at a time")
        sys.exit(1)
