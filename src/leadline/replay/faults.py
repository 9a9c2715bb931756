"""This module names the faults of a real log: the rows at fault, and the remedy that would mend each."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints
from leadline.core.findings import Finding, Severity, Subject
from leadline.core.words import counted
from leadline.frames.receiver import settings as s
from leadline.replay.clocks import check_lag
from leadline.replay.columns import named_rows
from leadline.replay.families import better_family
from leadline.replay.fixes import FixReplay, doubtful_error
from leadline.replay.inputs import Poses, Readings
from leadline.replay.names import AXES
from leadline.replay.recording import Receiver, Recording, ShiftKind
from leadline.replay.scoring import radius

_BURST, _MANY_REJECTED, _MANY_TAKEOVERS = 3, 0.35, 3
_UNDERSTATED = 1.6  # The least ratio of the learned noise to the stated one that is worth a finding.
_ARM_EVIDENCE, _ARM_MATTERS = 10.0, 0.7  # A log Bayes factor, and the arm's length in median 95% radii.
_COASTING = 0.15  # In noises. A second difference of sound fixes is so small once in 500 times.
_DEGREES = 1e-4  # A metre is about a tenth of this in degrees.
_JUMP = 20.0  # In lengths of a step that only one in a hundred exceeds.


@dataclass(frozen=True, eq=False)
class Run:
    """The tables and the options of one call of `align`."""

    poses: Poses
    readings: Readings
    offset: float
    shift: ShiftKind
    drift: Literal["none", "auto"]
    smooth: bool
    lever_arm: object
    progress: bool

    def rows(self, recording: Recording, which: Ints | Bools) -> tuple[str, Subject]:
        return named_rows(self.readings.table, recording.indices[which])


def without_repeats(run: Run, recording: Recording) -> tuple[Recording, list[Finding]]:
    """Leave out each fix that repeats the one before exactly, as a frozen receiver's does."""
    repeats = np.append(False, (recording.values[1:] == recording.values[:-1]).all(axis=1))
    if not repeats.any():
        return recording, []
    firsts = np.flatnonzero(~repeats)
    lengths, seen = np.diff(firsts, append=len(repeats)), recording.observed(recording.at)
    moved = np.linalg.norm(seen[firsts + lengths - 1] - seen[firsts], axis=1)
    usual = np.median(np.linalg.norm(np.diff(seen[firsts], axis=0), axis=1)) if len(firsts) > 2 else 0.0
    frozen = (lengths > _BURST) & (moved > 2 * usual)
    rows, subject = run.rows(recording, repeats)
    message = f"Left out each fix that repeats the one before it exactly: {rows}."
    message += f" Meanwhile the poses moved by up to {moved.max():.3g}, so the receiver had frozen." * bool(
        frozen.any()
    )
    remedy = "Nothing to do if the receiver had nothing new then. The odometry carries the path through."
    finding = Finding("repeated-fixes", "warning" if frozen.any() else "note", message, remedy, subject)
    return recording.only(~repeats), [finding]


def unfollowed_jumps(run: Run, recording: Recording) -> list[Finding]:
    """Restarts of the odometry, for the filter that cannot follow them."""
    steps = np.linalg.norm(np.diff(recording.poses[:, : recording.space], axis=0), axis=1)
    gaps = np.diff(run.poses.times)
    if len(steps) < 100:
        return []
    least = _JUMP * np.quantile(steps, 0.99) * np.maximum(gaps / max(np.median(gaps), 1e-300), 1)
    if not len(jumps := np.flatnonzero(steps > np.maximum(least, 5 * np.median(recording.noise))) + 1):
        return []
    remedy = "Align each part alone. Only fixes with --drift auto, and a shift that is not affine, are followed across."
    return [_restarts(run.poses, jumps, "severe", "", remedy)]


def _restarts(poses: Poses, where: Ints, severity: Severity, outcome: str, remedy: str) -> Finding:
    rows, subject = named_rows(poses.table, where)
    times = ", ".join(str(poses.as_given[row]) for row in poses.order[where[:5]].tolist()) + " and later" * (
        len(where) > 5
    )
    message = f"The poses jump at time {times}, as when odometry restarts or closes a loop: {rows}.{outcome}"
    return Finding("odometry-restarts", severity, message, remedy, subject)


def wrong_family(run: Run, recording: Recording, restarts: tuple[int, ...] = ()) -> list[Finding]:
    """A severe finding if another family of shifts fits far better, in the longest stretch without a restart."""
    stretch = np.searchsorted(restarts, recording.at, side="right")
    own = recording.only(stretch == np.bincount(stretch).argmax())
    seen = replace(own, space=run.poses.positions.shape[1], poses=run.poses.positions).observed(own.at)
    better, subject = better_family(seen, own.values, run.shift), Subject(file=run.readings.name)
    spread = np.ptp(own.values[:, :2], axis=0).max() / max(np.ptp(seen, axis=0).max(), 1e-300)
    if better and spread < _DEGREES and np.abs(own.values[:, :2]).max() <= 180:
        message = "The fixes move far less than the poses do, as if they were in degrees."
        remedy = "If they are, name their columns latitude and longitude. Otherwise give both tables in one unit."
        return [Finding("model-does-not-fit", "severe", message, remedy, subject)]
    if better == "mirror":
        message = "The fixes' frame is mirrored against the poses': a left turn in one is a right turn in the other."
        remedy = "If x is north and y is east, swap those two columns. Or negate one axis, or give --shift affine."
        return [Finding("mirrored-frame", "severe", message, remedy, subject)]
    if better == "camera":
        message = "The poses' z does not point up, as in a camera's frame, so their x and y are not the fixes' plane."
        column = "altitude" if run.readings.origin else "z"
        remedy = f"Give the fixes a column {column}, with 0 in every row if the ground is level. That aligns in 3-D."
        return [Finding("camera-axes", "severe", message, remedy, subject)]
    if better is None:
        return []
    message = f"The model does not fit: the fixes agree far better with {better} than with {run.shift}."
    return [Finding("model-does-not-fit", "severe", message, f"Try --shift {better}.", subject)]


def receiver_findings(run: Run, recording: Recording, replayed: FixReplay) -> list[Finding]:
    """What the receiver's filter has met. A wrong family explains all else, and so does a lag."""
    track, tracked = replayed.track, replayed.filter
    findings = []
    if track.restarts:
        outcome = " The position was carried on, and the shift that is given is that of the last frame."
        remedy = "Nothing to do if the odometry did so. If the robot itself moved that far, align each part alone."
        findings.append(_restarts(run.poses, np.array(track.restarts), "warning", outcome, remedy))
    if (receiver := track.receiver) is None:
        return findings
    stated = np.median(recording.axis_noise, axis=0)
    understated = tracked.model.stated and bool((np.array(receiver.noise) > _UNDERSTATED * stated).any())
    turn, share, per_step = (tracked.bank.settings[row] for row in (s.TURN, s.SHARE, s.PER_STEP))
    at_limit = tracked.bank.weights @ ((turn > 0.05) | (share > 0.5)) > 0.5
    is_strained = tracked.bank.weights @ ((turn > 0.005) | (share > 0.05) | (per_step > 0.1 * stated.mean())) > 0.5
    is_plain = tracked.model.stated and not (understated or is_strained or receiver.lasting_error or track.outliers)
    is_scaled = abs(np.log(tracked.bank.mean[tracked.bank.layout[s.SCALE]] @ tracked.bank.weights)) > 0.06
    if (is_scaled or not is_plain) and (wrong := wrong_family(run, recording, track.restarts)):
        return findings + wrong
    if coasting := _coasting(run, recording, replayed, receiver):
        return findings + coasting
    findings += _rejections(run, recording, replayed) + _lag_or_arm(run, recording, replayed, receiver)
    if any(finding.severity == "severe" for finding in findings):
        return findings
    if receiver.lasting_error:
        message = (
            f"The fixes have an error of about {receiver.lasting_error:.2g} that lasts, and the regions allow for it. "
            "An error that all the fixes share cannot be seen."
        )
        remedy = "Nothing to do for GNSS. Otherwise check --time-offset, --lever-arm and --shift, which can look alike."
        findings.append(Finding("lasting-errors", "note", message, remedy))
    elif (doubt := doubtful_error(tracked)) > np.mean(receiver.noise):
        message = (
            "The fixes scatter far less than their stated noise"
            if tracked.model.stated and np.mean(receiver.noise) < stated.mean() / 2
            else "The poses and the fixes wander apart faster than odometry usually drifts"
        ) + (
            f", so the fixes may have an error of about {doubt:.2g} that lasts. The path follows the fixes, and its "
            "regions allow for that error. One that lasts for minutes may be larger."
        )
        remedy = "Give the receiver's whole error as --noise. If it has none that lasts, the regions are too wide."
        findings.append(Finding("lasting-errors", "note", message, remedy))
    if understated:
        ratio = (np.array(receiver.noise) / stated).max()
        message = f"The fixes are up to {ratio:.2g} times as noisy as stated. The learned noise was used."
        findings.append(Finding("noise-too-small", "note", message, "Raise --noise, or leave it out."))
    if at_limit:
        message = "The frame drifts as fast as is allowed for. That may hide a fault, and the regions may be too small."
        findings.append(
            Finding("fast-drift", "warning", message, "Check --noise and --time-offset, or try a richer --shift.")
        )
    return findings


def _coasting(run: Run, recording: Recording, replayed: FixReplay, receiver: Receiver) -> list[Finding]:
    """Fixes that keep one velocity, without their usual scatter, while the poses turn or brake."""
    times = np.interp(recording.at, np.arange(len(run.poses.times)), run.poses.times - run.poses.times[0])
    seen, gaps = recording.observed(recording.at) @ replayed.track.matrix.T, np.diff(times).clip(1e-9)[:, None]
    bends = np.linalg.norm(np.diff(np.diff(recording.values, axis=0) / gaps, axis=0) * gaps[1:], axis=1)
    is_straight = bends < _COASTING * min(receiver.noise)
    coasting, edges = np.zeros(len(times), bool), np.flatnonzero(np.diff(is_straight, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2) + np.array([0, 2]) if 2 * is_straight.sum() < len(bends) else ():
        own = slice(start, stop)
        if stop - start > 2 + _BURST:
            shares = (times[own, None] - times[start]) / (times[stop - 1] - times[start])
            residuals = seen[own] - seen[start] - shares * (seen[stop - 1] - seen[start])
            coasting[start + 1 : stop] = np.linalg.norm(residuals, axis=1).max() > 3 * max(receiver.noise)
    if not coasting.any():
        return []
    rows, subject = run.rows(recording, coasting)
    message = (
        f"The fixes go straight on at one speed while the poses turn or brake, as from a receiver that has lost its "
        f"signal: {rows}. The path may follow them, and then be wrong for a while after."
    )
    return [Finding("coasting-fixes", "severe", message, "Remove those rows, and align again.", subject)]


def _rejections(run: Run, recording: Recording, replayed: FixReplay) -> list[Finding]:
    rejected, findings = np.array(replayed.track.rejected, np.int64), []
    if len(rejected):
        rows, subject = run.rows(recording, rejected)
        is_burst = (
            (rejected[_BURST - 1 :] - rejected[: 1 - _BURST] < _BURST).any() if len(rejected) >= _BURST else False
        )
        message = f"Left out each fix that is too far from where the odometry and the others put the robot: {rows}."
        remedy = "Nothing to do if they are wrong. If the odometry slipped, the path is wrong until fixes fit again."
        findings.append(Finding("rejected-fixes", "warning" if is_burst else "note", message, remedy, subject))
    if len(replayed.takeovers):
        rows, subject = run.rows(recording, replayed.takeovers)
        message = f"The fixes jump at {rows}, and then keep to a new track, which the path follows."
        remedy = (
            "Nothing to do if the robot was carried or its odometry slipped. If those fixes are wrong, remove them."
        )
        findings.append(Finding("fixes-jump", "warning", message, remedy, subject))
    if len(rejected) > _MANY_REJECTED * len(recording.at) or len(replayed.takeovers) >= _MANY_TAKEOVERS:
        message = (
            f"The model does not fit: {len(rejected):,} of {len(recording.at):,} fixes were rejected, and the track "
            f"was lost {counted(len(replayed.takeovers), 'time')}."
        )
        remedy = "Check that the fixes are of this run, in the poses' unit and on their clock. Or leave --noise out."
        findings.append(Finding("model-does-not-fit", "severe", message, remedy))
    return findings


def _lag_or_arm(run: Run, recording: Recording, replayed: FixReplay, receiver: Receiver) -> list[Finding]:
    """An antenna ahead of the body looks like an early fix, so the test for a lag allows for any arm."""
    findings, arm = _open_arm(receiver), np.array([part or 0.0 for part in receiver.lever_arm or ()])
    if receiver.lever_arm is None and recording.poses.shape[1] > recording.space:
        evidence, found = replayed.filter.with_arm()
        radii = radius(replayed.track.covariances[:: 1 + len(recording.poses) // 200])
        if evidence > _ARM_EVIDENCE and np.linalg.norm(found) > _ARM_MATTERS * np.median(
            np.nan_to_num(radii, nan=np.inf)
        ):
            arm, place = found, ", ".join(f"{part:z.2f}" for part in found)
            message = (
                f"The fixes swing with the heading, as from an antenna at about ({place}) on the body's axes. The path "
                "is then off by as much, and its regions are too small."
            )
            remedy = (
                "Give --lever-arm auto, or the arm as measured. At a steady speed, fixes that are stamped late look "
                "like an antenna behind the body, so check --time-offset too."
            )
            findings = [Finding("lever-arm", "severe", message, remedy)]
    scale = float(np.linalg.norm(replayed.track.matrix[0]))
    own = recording.at_antenna(arm / scale) if len(arm) else recording
    own = replace(own, noise=np.nan_to_num(own.noise, nan=float(np.mean(receiver.noise))))
    fitting = np.ones(len(own.at), bool)
    fitting[list(replayed.track.rejected)] = replayed.track.outliers > _MANY_REJECTED * len(fitting)
    error = max(receiver.lasting_error, 5 * receiver.jitter)  # Interpolation smooths jitter, so any lag seems to help.
    return check_lag(own.only(fitting), run.poses.times, run.offset, run.readings.name, error) or findings


def _open_arm(receiver: Receiver) -> list[Finding]:
    if not (axes := [axis for axis, part in zip(AXES, receiver.lever_arm or (), strict=False) if part is None]):
        return []
    message = (
        f"The motion does not reveal the lever arm along the body's {' and '.join(axes)}. The path may be off by "
        f"that part of it, and its regions allow for about {s.UNKNOWN_ARM:g}."
    )
    return [Finding("arm-undetermined", "warning", message, "Measure the arm, and give it as --lever-arm X,Y[,Z].")]


def estimated_noise(recording: Recording) -> Floats | None:
    """The readings' noise from their second differences, for the filter that cannot learn it; or None from too few.

    Fixes first lose their affine fit to the poses. Motion adds to the differences of ranges, which errs on the safe
    side.
    """
    values = recording.values
    if recording.beacon_of is None:
        seen = recording.observed(recording.at)
        design, values = np.column_stack([seen - seen.mean(axis=0), np.ones(len(seen))]), values - values.mean(axis=0)
        series = [values - design @ np.linalg.lstsq(design, values)[0]]
    else:
        series = [values[recording.beacon_of == beacon] for beacon in np.unique(recording.beacon_of)]
    bends = np.concatenate([np.diff(one, 2, axis=0) for one in series])
    noise = 1.4826 * np.median(np.abs(bends)) / np.sqrt(6) if len(bends) >= 8 else 0.0
    return np.full(values.shape, noise) if noise else None
