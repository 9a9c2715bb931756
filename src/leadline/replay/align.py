"""This module provides `align`, which puts a recorded trajectory into the frame of sparse fixes or ranges.

It reads the tables (`inputs`), matches their clocks (`clocks`), replays the poses through a filter (`routing`), and
compares the result with a truth if there is one (`scoring`).
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, get_args

import numpy as np
import polars as pl

from leadline.core.arrays import Floats
from leadline.core.checks import real_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Subject, sort_by_severity
from leadline.core.inputs import InputSummary, leaving_out
from leadline.replay.clocks import in_one_unit, locate, match_readings
from leadline.replay.columns import LARGEST
from leadline.replay.faults import Run
from leadline.replay.geodesy import Origin, in_degrees
from leadline.replay.inputs import LEAST_NOISE, Poses, Readings, pooled_noise, read_fixes, read_poses, read_ranges
from leadline.replay.names import AXES
from leadline.replay.recording import Recording, ShiftKind, Track
from leadline.replay.results import Alignment, AlignmentDetails, correction, undetermined_findings
from leadline.replay.routing import replay
from leadline.replay.scoring import radius, residuals, score, truth_at
from leadline.replay.sources import SourceReader, files_of, is_same_source
from leadline.tables.options import ReadOptions


def align(
    poses: object,
    *,
    fixes: object = None,
    ranges: object = None,
    beacons: object = None,
    times: object = None,
    noise: float | None = None,
    shift: ShiftKind,
    drift: Literal["none", "auto"] = "auto",
    smooth: bool = False,
    lever_arm: str | Sequence[float] | None = None,
    time_offset: float = 0.0,
    truth: object = None,
    score_from: float = 0.0,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    sheet: str | int | None = None,
    dates: str | None = None,
    progress: bool = False,
) -> Alignment:
    """Replay a recorded trajectory with sparse fixes or ranges, and correct its frame.

    Each table is a path or pattern (CSV, Parquet, JSON Lines, a workbook, or TUM, EuRoC or KITTI text), a topic of a
    ROS bag as `"BAG:TOPIC"`, a DataFrame or a dict of arrays. Fixes, beacons and truth may have latitude and longitude.

    Args:
        poses: Columns time, x, y, and perhaps z, and yaw (radians) or qx, qy, qz, qw.
        fixes: Measured positions: time, x, y, and perhaps z.
        ranges: Instead of fixes: time, beacon, range. `beacons` then has beacon, x, y, and perhaps z.
        times: For KITTI's files, which have no times: a file with one on each line, or an array.
        noise: A reading's standard deviation on each axis. Columns `sd`, or `sd_x`, `sd_y`, `sd_z`, override it.
            Without either, it is learned.
        shift: How the poses' frame differs from the readings': offset, rigid, similarity or affine.
        drift: auto lets the shift wander as far as the readings show; none holds it constant.
        smooth: Correct each pose from the whole log, and not only from the readings up to its time.
        lever_arm: Where the antenna is on the body's axes, as x, y and perhaps z; or `"auto"` to learn that.
        time_offset: Seconds to add to the readings' times.
        truth: True positions to score against, on the poses' clock. They never change the path.
        score_from: Score only from so many seconds after the first pose.
        separator: A text file's delimiter. Like the next five, it is detected unless given.
        encoding: A text file's encoding, such as `"cp1250"`.
        decimal: The decimal mark: `"."` or `","`.
        header_line: The line, or the row of a sheet, that names the columns, counting from 1.
        sheet: A workbook's sheet, by name or counting from 1.
        dates: `"day-first"`, `"month-first"`, `"excel"` for Excel's serial numbers, `"yyyymmdd"`, or `"numbers"`
            for step numbers that only look like such dates.
        progress: Show a progress bar on standard error.
    """
    _one_of(shift, "--shift", get_args(ShiftKind))
    _one_of(drift, "--drift", ("none", "auto"))
    offset, start = real_number(time_offset, "--time-offset"), real_number(score_from, "--score-from", least=0)
    if start and truth is None:
        raise InputError("--score-from needs a truth to score against.", "Give --truth, or leave it out.")
    reader = SourceReader(ReadOptions(separator, encoding, decimal, header_line, sheet, dates), times)
    readings = read_readings(fixes, ranges, beacons, noise, reader)
    path, readings = in_one_unit(read_poses(reader.read(poses, "poses")), readings, offset)
    recording, findings = make_recording(path, readings, offset, smooth=smooth)
    elapsed, true_path, scored = path.times - path.times[0], None, None
    matched, of_truth = len(recording.at), None
    if truth is not None:
        if start > elapsed[-1]:
            cause = f"--score-from {start:g} is after the last pose, which comes {elapsed[-1]:g} after the first."
            raise InputError(cause, "Count the seconds from the first pose.")
        table = reader.read(truth, "truth")
        true_path, notes, of_truth = truth_at(
            path, table, offset, is_fixes=is_same_source(truth, fixes), origin=readings.origin
        )
        if true_path.shape[1] < recording.space:
            message = "The truth has no z, so the score is for x and y alone."
            notes.append(
                Finding("spare-z", "note", message, "Give the truth a z to score all three.", Subject(file=table.name))
            )
        true_path, findings = true_path[:, : recording.space], findings + notes
    reader.check_times_used()
    run = Run(path, readings, offset, shift, drift, smooth, lever_arm, progress)
    recording, result = replay(run, recording)
    if true_path is not None:
        scored, notes = score(path, result, true_path, start)
        findings += notes
    details = AlignmentDetails(
        name=path.name,
        elapsed=elapsed,
        before=recording.poses[:, : recording.space],
        after=result.poses[:, : recording.space],
        radius=(radii := radius(result.covariances)),
        truth=true_path,
        places=recording.values if recording.beacons is None else recording.beacons,
        has_ranges=recording.beacons is not None,
        score_from=start,
        times_as_given=path.as_given,
        seconds=path.times / path.second,
        rows=np.argsort(path.order),
        matrices=result.matrices,
        reading_times=np.interp(recording.at, np.arange(len(elapsed)), elapsed),
        residuals=residuals(recording, result),
        rejected=result.rejected,
        restarts=result.restarts,
        inputs=files_of(poses, fixes, ranges, beacons, truth, times),
    )
    return Alignment(
        details,
        path=_path_table(path, result, radii, recording.space, readings.origin),
        shift=correction(shift, result),
        undetermined=result.undetermined,
        drift=drift,
        smooth=bool(smooth),
        readings=len(recording.at),
        outliers=int(result.outliers),
        range_scale=result.range_scale,
        score=scored,
        findings=sort_by_severity(
            [*result.findings, *undetermined_findings(result), *path.findings, *readings.findings, *findings]
        ),
        origin=readings.origin,
        receiver=result.receiver,
        inputs=(
            *_inputs(run, matched, recording, len(result.rejected) if result.receiver else 0),
            *filter(None, [of_truth]),
        ),
    )


def _inputs(run: Run, matched: int, used: Recording, rejected: int) -> list[InputSummary]:
    """The accounts of the poses and the readings. So many readings were `matched` to poses, before any fault showed."""
    readings, has_fixes = run.readings, used.beacon_of is None
    located = locate(readings.times, run.poses.times, run.offset)
    left_out = {
        "outside_poses": int(located.outside.sum()),
        "in_gap": int((located.in_gap & ~located.outside).sum()),
        "thinned": int((~located.in_gap & ~located.outside).sum()) - matched,
        "repeated" if has_fixes else "broken_beacon": matched - len(used.at),
        "rejected": rejected,
    }
    own = readings.table.summary("fixes" if has_fixes else "ranges")
    inputs = [run.poses.table.summary("poses"), leaving_out(own, left_out)]
    if beacons := readings.beacons_input:
        unused = beacons.rows_used - len(np.unique(readings.source[used.indices]))
        inputs.append(leaving_out(beacons, {"no_ranges": unused}))
    return inputs


def read_readings(
    fixes: object, ranges: object, beacons: object, noise: float | None, reader: SourceReader | None = None
) -> Readings:
    """Read the fixes, or else the ranges with their beacons."""
    read = (reader or SourceReader()).read
    if noise is not None:
        hint = "Even exact readings need a small one, for the poses' own jitter."
        noise = real_number(noise, "--noise", least=LEAST_NOISE, most=LARGEST, hint=hint)
    if fixes is not None and ranges is None and beacons is None:
        return read_fixes(read(fixes, "fixes"), noise)
    if fixes is None and ranges is not None and beacons is not None:
        return read_ranges(read(ranges, "ranges"), read(beacons, "beacons"), noise)
    sources = {"--fixes": fixes, "--ranges": ranges, "--beacons": beacons}
    given = " and ".join(flag for flag, source in sources.items() if source is not None)
    cause = f"Cannot align with {given}." if given else "There are no readings to align the poses with."
    raise InputError(cause, "Give either --fixes, or both --ranges and --beacons.")


def make_recording(poses: Poses, readings: Readings, offset: float, *, smooth: bool) -> tuple[Recording, list[Finding]]:
    """The arrays that the filter takes, and findings about what was left out of them."""
    space, notes = _dimension(poses, readings)
    used, at, findings = match_readings(poses, readings, offset, smooth=smooth)
    states = np.hstack([poses.positions[:, :space], poses.headings.for_space(space)])
    ranged = () if readings.beacons is None else (readings.beacons[:, :space], readings.source[used])
    values, sd = readings.values[used, :space], readings.axis_noise[used, :space]
    recording = Recording(space, states, at, values, pooled_noise(sd), *ranged, axis_noise=sd, indices=used)
    return recording, findings + notes


def _dimension(poses: Poses, readings: Readings) -> tuple[int, list[Finding]]:
    """The dimension to align in: 3 if the poses and the readings both have a z and it is not constant, else 2."""
    pose_z, reading_z = poses.positions[:, 2:], readings.places[:, 2:]
    kind = "fixes" if readings.beacons is None else "beacons"
    if not pose_z.size and not reading_z.size:
        return 2, []
    if pose_z.size and reading_z.size:
        if readings.origin and readings.beacons is None and not np.ptp(pose_z):
            message = "The poses have one z throughout, so they were aligned in x and y, without the fixes' altitude."
            return 2, [Finding("spare-z", "note", message, "Nothing to do if the odometry is planar.")]
        if np.ptp(np.vstack([pose_z, reading_z])):
            return 3, []
        message = f"The poses and the {kind} have one z throughout, so they were aligned in x and y."
        return 2, [Finding("spare-z", "note", message, "Nothing to do if the run is on one level.")]
    if pose_z.size:
        message = f"The {kind} have no z, so x and y were aligned, and the poses' z is copied as it was."
        remedy = f"That is right if z points up in both frames. A camera's z points forward: then give the {kind} a z."
    else:
        message = f"The poses have no z, so that of the {kind} was ignored."
        remedy = "Give the poses a z to align in 3-D."
    slanted = readings.beacons is not None and bool(reading_z.any())
    message += " A range to a beacon above or below the robot then reads too long." * slanted
    return 2, [
        Finding(
            "spare-z",
            "warning" if slanted else "note",
            message,
            remedy,
            Subject(file=(readings if pose_z.size else poses).name),
        )
    ]


def _path_table(poses: Poses, result: Track, radii: Floats, space: int, origin: Origin | None) -> pl.DataFrame:
    """The corrected poses, back in the order of their table."""
    places = np.hstack([result.poses[:, :space], poses.positions[:, space:]])
    spread = np.where(np.isnan(radii)[:, None, None], np.nan, result.covariances)
    columns = dict(zip(AXES, places.T, strict=False)) | poses.headings.restored(result.poses[:, space:])
    columns |= {f"sd_{AXES[axis]}": np.sqrt(np.maximum(spread[:, axis, axis], 0)) for axis in range(space)}
    columns |= {f"cov_{AXES[a]}{AXES[b]}": spread[:, a, b] for a, b in combinations(range(space), 2)}
    columns |= {"radius_95": radii} | (in_degrees(places[:, :space], origin) if origin else {})
    rows = np.argsort(poses.order)
    ordered = {name: pl.Series(values[rows], nan_to_null=True) for name, values in columns.items()}
    return pl.DataFrame({"time": poses.parsed, **ordered})


def _one_of(value: object, flag: str, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{flag} cannot be {value!r}.", f"Give one of {', '.join(allowed)}.")
