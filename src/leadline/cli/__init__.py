"""This package is the command line. A command imports its libraries when it runs, so that `--help` is quick."""

import atexit
import errno
import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

from leadline import __version__
from leadline.cli.align import align
from leadline.cli.deployments import audit, place, rollout
from leadline.cli.integers import refuse_fractions
from leadline.cli.logs import effects, evaluate, learn, plan
from leadline.cli.models import simulate, truth
from leadline.cli.output import exit_with, print_warning
from leadline.cli.signals import stopping_on_signals
from leadline.cli.studies import demo, study
from leadline.core.errors import InputError

# Numba and Polars make so many lasting objects that collecting at the usual pace, and at the exit, takes half a second.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
app = App(
    name="leadline",
    help="For a fixed policy, and a state that you cannot fully see. New here? Run `leadline demo`.",
    version=__version__,
    default_parameter=Parameter(negative=(), json_list=False),
    config=refuse_fractions,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _command in (align, audit, demo, effects, evaluate, learn, place, plan, rollout, simulate, study, truth):
    app.command(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. The exit status is 0 with an answer, 2 for bad input, and 130 after Ctrl-C."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:  # Dask's client logs a traceback for a lost cluster, which has a message of its own.
        logging.getLogger("distributed.client").disabled = True
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        with stopping_on_signals() if arguments is None else nullcontext(), warnings.catch_warnings():
            warnings.showwarning = print_warning
            app(tokens, exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except CycloptsError as error:
        command = f"{tokens[0]} " if tokens[0] in app else ""
        cause = str(error)
        if isinstance(error, MissingArgumentError) and not error.keyword and "Did you mean" not in cause:
            cause = f"{error.argument.name} is required." if error.argument else cause
        exit_with(InputError(cause, f"See leadline {command}--help."), as_json="--json" in tokens)
    except InputError as error:
        exit_with(error, as_json="--json" in tokens)
    except MemoryError:
        remedy = "Give a smaller input or fewer draws, or use a machine with more memory."
        exit_with(InputError("There is not enough memory.", remedy), as_json="--json" in tokens)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _drop_output()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _drop_output()
        exit_with(InputError("The disk is full.", "Make room, or send the output elsewhere."), as_json=False)


def _drop_output() -> None:
    """Discard what standard output has buffered. Python would otherwise try once more to write it as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
