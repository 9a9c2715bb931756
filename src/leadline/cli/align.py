"""This module defines `leadline align`. The function's docstring is the command's help."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import leadline as ll
from leadline.cli.flags import DEFAULT_READ_FLAGS, ReadFlags
from leadline.cli.output import JsonFlag, print_result, spinner
from leadline.core.folders import from_home


def align(
    poses: Path,
    /,
    *,
    fixes: Path | None = None,
    ranges: Path | None = None,
    beacons: Path | None = None,
    times: Path | None = None,
    noise: float | None = None,
    shift: Literal["offset", "rigid", "similarity", "affine"],
    drift: Literal["none", "auto"] = "auto",
    smooth: Annotated[bool, Parameter(show_default=False)] = False,
    lever_arm: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    time_offset: float = 0.0,
    truth: Path | None = None,
    score_from: float = 0.0,
    reading: ReadFlags = DEFAULT_READ_FLAGS,
    report: Path | None = None,
    transform: Path | None = None,
    out: Path,
    json: JsonFlag = False,
) -> None:
    """Replay a recorded trajectory with sparse fixes or ranges, and write it in their frame, with its uncertainty.

    Example: `leadline align odometry.csv --fixes gps.csv --shift rigid --out path.csv`

    Args:
        poses: A table with time, x, y, and perhaps z, and yaw or qx, qy, qz, qw. Or TUM, EuRoC or KITTI text, or a
            topic of a ROS bag, as in run.mcap:/odom or run.bag:/tf:odom:base_link.
        fixes: Measured positions: time, x, y, and perhaps z; or time, latitude, longitude. Or any form of the poses.
        ranges: Instead of fixes, measured distances: time, beacon, range.
        beacons: For ranges, where the beacons are: beacon, x, y, and perhaps z.
        times: For KITTI's files, which have no times, a file with one on each line.
        noise: A reading's standard deviation on each axis. Columns sd, or sd_x, sd_y and sd_z, override it.
            Without either, it is learned.
        shift: How the frames differ. rigid adds a rotation to the offset, similarity a scale, affine any stretch.
        drift: auto estimates from the readings how fast the shift drifts; none holds it constant.
        smooth: Correct each pose from the whole log, and not only from the readings up to its time.
        lever_arm: Where the antenna is on the body's axes, as X,Y or X,Y,Z; or auto to learn that from the turns.
        time_offset: Seconds to add to the readings' times, to put them on the poses' clock.
        truth: True positions to score against, on the poses' clock.
        score_from: Score only from so many seconds after the first pose.
        report: An .html file to write: one self-contained page with the path before and after.
        transform: A .csv, .parquet or .tum file to write: the correction at each pose, which ROS calls map to odom.
        out: The .csv, .parquet or .tum file to write, with a row for each pose.
    """
    from leadline.replay.outputs import check_output
    from leadline.replay.sources import files_of

    inputs = files_of(poses, fixes, ranges, beacons, truth, times)
    check_output(from_home(out), inputs)
    if transform is not None:
        check_output(from_home(transform), inputs, shift)
        if from_home(transform).resolve() == from_home(out).resolve():
            raise ll.InputError(f"--out and --transform both name {out}.", "Give each a file of its own.")
    if report is not None:
        from leadline.report.page import check_page_path

        check_page_path(from_home(report), inputs)
    with spinner("Aligning"):
        result = ll.align(
            poses,
            fixes=fixes,
            ranges=ranges,
            beacons=beacons,
            times=times,
            noise=noise,
            shift=shift,
            drift=drift,
            smooth=smooth,
            lever_arm=lever_arm,
            time_offset=time_offset,
            truth=truth,
            score_from=score_from,
            progress=sys.stderr.isatty(),
            **asdict(reading),
        )
        result.save(out)
        if transform is not None:
            result.save_transform(transform)
        if report is not None:
            result.save_report(report)
    wrote = f"Wrote the path to {out}" + f", the transform to {transform}" * (transform is not None)
    wrote += "." if report is None else f", and the report to {report}."
    print_result(result, as_json=json, note=wrote)
