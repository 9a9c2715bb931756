"""The command line. A command imports its libraries when it runs, so that `--help` is quick."""

import errno
import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from leadline import __version__
from leadline.cli.align import align
from leadline.cli.audit import audit
from leadline.cli.demo import demo
from leadline.cli.evaluate import evaluate
from leadline.cli.learn import learn
from leadline.cli.output import print_error
from leadline.cli.place import place
from leadline.cli.plan import plan
from leadline.cli.rollout import rollout
from leadline.cli.simulate import simulate
from leadline.cli.study import study
from leadline.cli.truth import truth
from leadline.core.errors import InputError

app = App(
    name="leadline",
    help="For a fixed policy, and a state that you cannot fully see. New here? Run `leadline demo`.",
    version=__version__,
    default_parameter=Parameter(negative=(), json_list=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(align)
app.command(audit)
app.command(demo)
app.command(evaluate)
app.command(learn)
app.command(place)
app.command(plan)
app.command(rollout)
app.command(simulate)
app.command(study)
app.command(truth)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. The exit status is 0 with an answer, and 2 for bad input."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        _end_cleanly()
    try:
        app(tokens, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        command = f"{tokens[0]} " if tokens[0] in app else ""
        print_error(InputError(str(error), f"See leadline {command}--help."), as_json="--json" in tokens)
        sys.exit(2)
    except InputError as error:
        print_error(error, as_json="--json" in tokens)
        sys.exit(2)
    except MemoryError:
        remedy = "Give a smaller input or fewer draws, or use a machine with more memory."
        print_error(InputError("There is not enough memory.", remedy), as_json="--json" in tokens)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _drop_output()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _drop_output()
        print_error(InputError("The disk is full.", "Make room, or send the output elsewhere."), as_json=False)
        sys.exit(2)


def _end_cleanly() -> None:
    """A request to end, or a closed terminal, then removes drafts and scratch files as Ctrl-C does."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) == signal.SIG_DFL:  # Not nohup.
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def _drop_output() -> None:
    """Python would otherwise try once more to write it, as it ends."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
