"""The `fastlogit` command.

A subcommand is a module in `COMMANDS`. Its docstring is its help, and it has `EXAMPLES`,
`add_arguments(parser)` and `run(args)`. It imports heavy libraries only in `run`.
"""

import argparse
import errno
import io
import os
import signal
import sys
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from .._core import __version__
from ..util.errors import Error
from . import evaluate, export, fit, report, score
from .messages import one_line, with_flags

COMMANDS = (fit, score, evaluate, report, export)
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastlogit: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> Parser:
    parser = Parser(
        prog="fastlogit",
        description="Logistic regression with R's formulas and R's answers.",
        epilog="Each command has its own --help, with examples.",
    )
    parser.add_argument("--version", action="version", version=f"fastlogit {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        description = module.__doc__ or ""
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=description.partition("\n")[0],
            description=description,
            epilog="examples:\n" + "\n".join(f"  {example}" for example in module.EXAMPLES),
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run, flags=set(command._option_string_actions))
    return parser


def complain(kind: str, message: object, flags: Collection[str] = ()) -> None:
    """Print a message on one line of standard error."""
    print(f"fastlogit: {kind}: {with_flags(one_line(message), flags)}", file=sys.stderr)


def is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    is_invalid = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return is_invalid or isinstance(error, BrokenPipeError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinding removes scratch files, which being killed outright would not.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(
                "warning", message, args.flags
            )
            args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        if is_closed_pipe(error):
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        place = f"{error.filename!r}: " if error.filename else ""
        complain("error", f"{place}{error.strerror or error}.")
        return 1
    except (Error, ImportError, MemoryError) as error:
        complain("error", str(error) or "out of memory.", args.flags)
        return 1
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0
