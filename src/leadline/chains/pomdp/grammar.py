"""From the text of a `.pomdp` file to its checked tables.

    file     = {preamble} [start] {entry}
    preamble = "discount:" number | "values:" ("reward" | "cost")
             | ("states:" | "actions:" | "observations:") (count | name {name})
    start    = "start:" ("uniform" | row | state) | ("start include:" | "start exclude:") state {state}
    entry    = "T:" action [":" state [":" next]]                    (numbers | "uniform" | "identity" | "reset")
             | "O:" action [":" next [":" observation]]              (numbers | "uniform" | "identity")
             | "R:" action ":" state [":" next [":" observation]]    numbers

The numbers fill the places that an entry leaves out, and a later entry overrides an earlier one. A file without
observations is a fully observed model: it has no "O:", and its "R:" has the places of "T:".
"""

import re
from dataclasses import dataclass

import numpy as np

from leadline.chains.pomdp.tokens import ROUNDING, Axis, Place, Tokens, is_index, is_number, line_error
from leadline.core import limits
from leadline.core.arrays import Floats, Ints
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted, quoted, suggestion

_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_PREAMBLE = ("discount", "values", "states", "actions", "observations")
_ORDER = "A file has discount:, values:, states:, actions: and observations:, then start:, then T:, O: and R: entries."

Entry = tuple[tuple[Place, ...], Floats]


@dataclass(frozen=True, eq=False)
class Pomdp:
    """`transition[a, s, s']` and `emission[a, s', o]`, in the file's order.

    `rewards` holds the entries as they were written, each a place in R[a, s, s', o] and the numbers for it. The
    whole of R is never built: one wildcard can stand for billions of cells.
    """

    states: tuple[str, ...]
    actions: tuple[str, ...]
    observations: tuple[str, ...]
    start: Floats
    transition: Floats
    emission: Floats
    rewards: list[Entry]
    discount: float | None
    costs: bool
    findings: tuple[Finding, ...]


def parse(text: str, source: str) -> Pomdp:
    """Read the whole grammar. Every error names a line of `source`."""
    tokens = Tokens(text, source)
    axes, discount, costs = _preamble(tokens)
    states, actions, observations = axes["states"], axes["actions"], axes.get("observations")
    check_size(len(actions), len(states), len(observations or states), f"{source}, line {tokens.line}: the model")
    start = _start(tokens, states)
    laws = {"T": _Laws("T", (actions, states, states))}
    reward_axes: tuple[Axis, ...] = (actions, states, states)
    if observations:
        laws["O"] = _Laws("O", (actions, states, observations))
        reward_axes += (observations,)
    rewards: list[Entry] = []
    while tokens.peek():
        if tokens.peek() == "O" and not observations:
            raise tokens.unexpected("T: or R:", "To give O: entries, declare observations: at the top.")
        kind = _heading(tokens, (*laws, "R"))
        if kind in laws:
            laws[kind].read(tokens, start)
            continue
        places, shape, heading = _places(tokens, kind, reward_axes)
        if len(shape) > 2:
            raise tokens.error(f"{quoted(heading)} names no state.", f"For all states, write {heading} : *.")
        rewards.append((places, tokens.numbers(shape, heading, probabilities=False)[0]))
    findings = tuple(finding for law in laws.values() for finding in law.settle_certainties())
    transition = laws["T"].checked(tokens)
    emission = laws["O"].checked(tokens) if observations else np.broadcast_to(np.eye(len(states)), transition.shape)
    shown = observations or states
    return Pomdp(
        states.names, actions.names, shown.names, start, transition, emission, rewards, discount, costs, findings
    )


def check_size(actions: int, states: int, observations: int, subject: str) -> None:
    """Refuse before a table is allocated."""
    if (cells := actions * states * max(states, observations)) > limits.MODEL_CELLS:
        cause = f"{subject} needs a table of {cells:,} probabilities; the limit is {limits.MODEL_CELLS:,}."
        raise InputError(cause, "Drop some actions, or merge some states or observations.")


def _heading(tokens: Tokens, allowed: tuple[str, ...]) -> str:
    word = tokens.accept(*allowed)
    if word is None:
        hint = suggestion(tokens.peek(), allowed)
        raise tokens.unexpected(" or ".join(f"{name}:" for name in allowed), hint + _ORDER)
    _colon(tokens, word)
    return word


def _colon(tokens: Tokens, after: str) -> None:
    if not tokens.accept(":"):
        raise tokens.error(f"{quoted(after)} has no colon after it.", f"Write {after}: and then its content.")


def _preamble(tokens: Tokens) -> tuple[dict[str, Axis], float | None, bool]:
    axes, discount, costs = {}, None, False
    lines: dict[str, int] = {}
    while tokens.peek() not in ("", "start", "T", "O", "R"):
        word = _heading(tokens, _PREAMBLE)
        if word in lines:
            raise tokens.error(f"{word}: was already given on line {lines[word]}.", "Keep one of them.")
        lines[word] = tokens.line
        if word == "discount":
            discount = float(tokens.numbers((), "discount:", probabilities=False)[0])
        elif word == "values":
            if (kind := tokens.accept("reward", "cost")) is None:
                raise tokens.unexpected("reward or cost", "Write values: reward, or values: cost.")
            costs = kind == "cost"
        else:
            axes[word] = _axis(tokens, word.removesuffix("s"))
    for word in ("states", "actions"):
        if word not in axes:
            raise tokens.unexpected(f"{word}:", _ORDER)
    return axes, discount, costs


def _axis(tokens: Tokens, noun: str) -> Axis:
    remedy = f"Give one count from 1 to {limits.MODEL_STATES:,}, or that many names made of letters, digits, _ and -."
    too_many = f"there are more than {limits.MODEL_STATES:,} {noun}s, which is the limit."
    positions: dict[str, int] = {}
    if is_index(tokens.peek()):
        if (count := float(tokens.take())) > limits.MODEL_STATES:
            raise tokens.error(too_many, f"Merge some {noun}s.")
        if is_number(tokens.peek()):
            raise tokens.error(f"the {noun}s are a list of numbers.", remedy)
        positions = {str(position): position for position in range(int(count))}
    else:
        while not tokens.at_heading():
            word = tokens.take()
            if is_number(word) or not _NAME.fullmatch(word):
                raise tokens.error(f"{quoted(word)} cannot be a name.", remedy)
            if word in positions:
                raise tokens.error(f"two {noun}s are called {quoted(word)}.", "Rename one of them.")
            if len(positions) == limits.MODEL_STATES:
                raise tokens.error(too_many, f"Merge some {noun}s.")
            positions[word] = len(positions)
    if not positions:
        raise tokens.error(f"there are no {noun}s.", remedy)
    return Axis(noun, positions)


def _start(tokens: Tokens, states: Axis) -> Floats:
    size = len(states)
    if not tokens.accept("start"):
        return np.full(size, 1 / size)
    form = tokens.accept("include", "exclude")
    _colon(tokens, f"start {form}" if form else "start")
    if not form and tokens.accept("uniform"):
        return np.full(size, 1 / size)
    # A lone whole number is a state, except that "1" is the law of a model with one state.
    lone_index = is_index(tokens.peek()) and not is_number(tokens.peek(1)) and (size, tokens.peek()) != (1, "1")
    if not form and is_number(tokens.peek()) and not lone_index:
        law = tokens.numbers((size,), "start:", probabilities=True)[0]
        if abs(law.sum() - 1) > ROUNDING:
            raise tokens.error(f"the start probabilities sum to {law.sum():.6g}.", "Make them sum to 1.")
        return law / float(law.sum())
    chosen = np.zeros(size)
    while not tokens.at_heading():
        chosen[tokens.place(states)] = 1
    if form == "exclude":
        chosen = 1 - chosen
    if not chosen.any():
        raise tokens.error("there is no state to start in.", "Give at least one, or write start: uniform.")
    return chosen / float(chosen.sum())


def _places(tokens: Tokens, kind: str, axes: tuple[Axis, ...]) -> tuple[tuple[Place, ...], tuple[int, ...], str]:
    """The places that an entry names, the shape of those it leaves out, and its heading as written."""
    words, places = [tokens.peek()], [tokens.place(axes[0])]
    while tokens.accept(":"):
        if len(places) == len(axes):
            form = " : ".join(axis.noun for axis in axes)
            raise tokens.error(f"this {kind}: entry has a colon too many.", f"Its longest form is {kind}: {form} 0.5.")
        words.append(tokens.peek())
        places.append(tokens.place(axes[len(places)]))
    return tuple(places), tuple(map(len, axes[len(places) :])), f"{kind}: {' : '.join(words)}"


class _Laws:
    """T or O as it is filled in, with the last line that wrote to each row.

    `certain` is the outcome to which that line alone gave probability 1, or −1.
    """

    def __init__(self, kind: str, axes: tuple[Axis, Axis, Axis]) -> None:
        self.kind, self.axes = kind, axes
        self.table = np.zeros(tuple(map(len, axes)))
        self.lines = np.zeros(self.table.shape[:2], np.int64)
        self.certain = np.full(self.table.shape[:2], -1)

    def read(self, tokens: Tokens, start: Floats) -> None:
        places, shape, heading = _places(tokens, self.kind, self.axes)
        word = tokens.accept("uniform", "identity", "reset")
        lines: Ints | int = tokens.line
        if word is None:
            self.table[places], lines = tokens.numbers(shape, heading, probabilities=True)
        elif word == "uniform" and shape:
            self.table[places] = 1 / shape[-1]
        elif word == "identity" and len(shape) == 2 and shape[0] == shape[1]:
            self.table[places] = np.eye(shape[0])
        elif word == "reset" and shape and self.kind == "T":
            self.table[places] = start
        else:
            remedy = "uniform stands for a row or matrix, identity for a square matrix, and reset for a row of T:."
            raise tokens.error(f"{quoted(word)} cannot follow {quoted(heading)}.", remedy)
        self.lines[places[:2]] = lines
        single = not shape and isinstance(places[2], int) and np.all(self.table[places] == 1)
        self.certain[places[:2]] = places[2] if single else -1

    def settle_certainties(self) -> list[Finding]:
        """Some published files give a whole row, and then make another outcome certain without clearing the row."""
        actions, states = np.nonzero((self.certain >= 0) & (np.abs(self.table.sum(axis=2) - 2) <= ROUNDING))
        if not len(actions):
            return []
        self.table[actions, states] = 0
        self.table[actions, states, self.certain[actions, states]] = 1
        line, row = self.lines[actions[0], states[0]], self._row(actions[0], states[0])
        message = (
            f"Line {line} gives an outcome probability 1 in {row}, which earlier entries had filled, so that it sums "
            f"to 2. In {counted(len(actions), 'such row')} the later entry was taken to replace the whole row."
        )
        return [Finding("replaced-row", "warning", message, "Set the other outcomes to 0, or correct the entry.")]

    def checked(self, tokens: Tokens) -> Floats:
        """The table, with its rounding errors scaled away."""
        totals = self.table.sum(axis=2)
        wrong = np.argwhere(np.abs(totals - 1) > ROUNDING)
        if len(wrong):
            action, state = wrong[0]
            row = self._row(action, state)
            more = f" Rows like it: {len(wrong) - 1:,} more." if len(wrong) > 1 else ""
            if not (line := int(self.lines[action, state])):
                raise tokens.error(
                    f"the file ends with no entry for {row}.{more}", "Give every action and state a row."
                )
            cause = f"the probabilities of {row}, last set here, sum to {totals[action, state]:.6g}.{more}"
            raise line_error(tokens.source, line, cause, "Make them sum to 1. A later entry overrides an earlier one.")
        self.table /= totals[..., None]
        return self.table

    def _row(self, action: int, state: int) -> str:
        return quoted(f"{self.kind}: {self.axes[0].names[action]} : {self.axes[1].names[state]}", 200)
