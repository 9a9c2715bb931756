"""This module defines what `align` returns: the corrected path, the final correction, and the details for a report."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from leadline.core.arrays import Floats, Ints
from leadline.core.findings import Finding
from leadline.core.folders import from_home
from leadline.core.inputs import InputSummary
from leadline.core.schema import json_object
from leadline.replay.geodesy import Origin
from leadline.replay.outputs import check_output, transform_columns, write_poses
from leadline.replay.recording import Receiver, ShiftKind, Track
from leadline.replay.scoring import Score


@dataclass(frozen=True)
class Correction:
    """The map from the poses' frame to the readings': true position = `matrix` @ recorded position + `offset`.

    Attributes:
        kind: The family of shifts that was fitted: `"offset"`, `"rigid"`, `"similarity"` or `"affine"`.
        scale: The factor on lengths; for an affine shift, its geometric mean over the axes. None if undetermined.
        rotation_degrees: The counterclockwise angle; for an affine shift, that of the nearest rotation. None if it is
            undetermined, or if the shift mirrors.
        rotation_axis: In 3-D, the unit vector that the rotation is about. None in 2-D, or if there is no rotation.
        offset: The offset on each axis. If a part is undetermined, this and `matrix` are one of many that fit.
        matrix: The matrix, row by row.
    """

    kind: ShiftKind
    scale: float | None
    rotation_degrees: float | None
    rotation_axis: tuple[float, ...] | None
    offset: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]


@dataclass(frozen=True, eq=False)
class AlignmentDetails:
    """What an alignment needs in order to save and display itself. The arrays are in time order.

    Attributes:
        name: The name of the table of poses.
        elapsed: The time since the first pose.
        before: The positions as they were recorded.
        after: The corrected positions.
        radius: The longest half-axis of each 95% region, or NaN while it is unknown.
        truth: The true positions, if they were given, with NaN where there is none.
        places: The beacons, or else the fixes that were used.
        has_ranges: Whether the readings are ranges, and not fixes.
        score_from: The elapsed time at which scoring starts.
        times_as_given: The table's time column, in its own order and spelling.
        seconds: Each pose's time in seconds, as far as its unit is known.
        rows: For each row of the table of poses, its index in time order.
        matrices: The matrix of the correction at each pose.
        reading_times: The elapsed time of each reading that was used.
        residuals: How far each lies from the corrected path.
        rejected: Those among them that did not fit.
        restarts: The poses with which the odometry restarted.
        inputs: The files that were read, which no output may replace.
    """

    name: str
    elapsed: Floats
    before: Floats
    after: Floats
    radius: Floats
    truth: Floats | None
    places: Floats
    has_ranges: bool
    score_from: float
    times_as_given: pl.Series
    seconds: Floats
    rows: Ints
    matrices: Floats
    reading_times: Floats
    residuals: Floats
    rejected: tuple[int, ...]
    restarts: tuple[int, ...]
    inputs: tuple[Path, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Alignment:
    """A recorded trajectory in the frame of its fixes or beacons. Print it to read it.

    Attributes:
        path: A row for each pose, in the order given: time, position, heading and uncertainty (null while unknown).
        shift: The correction at the last pose.
        undetermined: The parts of that correction that the readings leave open, such as `"rotation"`.
        drift: `"auto"` if the shift was allowed to wander, or `"none"` if it was held constant.
        smooth: Whether each pose was corrected from the whole log, and not only from the readings up to its time.
        readings: How many readings were used.
        outliers: How many of those did not fit.
        range_scale: What ranges read for each unit of true distance; None for fixes.
        score: How the path compares with the truth, or None if none was given.
        findings: What to know about the input and the result, the most severe first.
        origin: What x and y are east and north of, if the fixes or beacons came as latitude and longitude.
        receiver: What was learned about the fixes' errors. It is None where the noise was taken as given.
        inputs: For each table, the files that were read, and how many of their rows were used and left out.
    """

    _details: AlignmentDetails
    path: pl.DataFrame
    shift: Correction
    undetermined: tuple[str, ...]
    drift: str
    smooth: bool
    readings: int
    outliers: int
    range_scale: float | None
    score: Score | None
    findings: tuple[Finding, ...]
    origin: Origin | None = None
    receiver: Receiver | None = None
    inputs: tuple[InputSummary, ...] = ()

    @property
    def rmse(self) -> float | None:
        """The root mean square distance from the truth."""
        return None if self.score is None else self.score.rmse

    @property
    def coverage(self) -> float | None:
        """The share of the 95% regions that hold the truth."""
        return None if self.score is None else self.score.coverage

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the path as CSV, Parquet or TUM text, as the name's ending says."""
        target, details = from_home(path), self._details
        check_output(target, details.inputs)
        write_poses(self.path, target, details.times_as_given, details.seconds[details.rows])

    def save_transform(self, path: str | os.PathLike[str]) -> None:
        """Write the correction at each pose, which ROS calls map → odom, as CSV, Parquet or TUM text."""
        target, details = from_home(path), self._details
        check_output(target, details.inputs, self.shift.kind)
        columns = transform_columns(self.shift.kind, details.matrices, details.before, details.after)
        table = pl.DataFrame({"time": self.path["time"]} | {name: own[details.rows] for name, own in columns.items()})
        write_poses(table, target, details.times_as_given, details.seconds[details.rows])

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with the path before and after."""
        from leadline.report.alignment.page import save_alignment

        save_alignment(self, self._details, from_home(path))

    def to_dict(self) -> dict[str, Any]:
        """What `leadline align --json` prints."""
        names = ("undetermined", "drift", "smooth", "readings", "outliers", "range_scale")
        body = {"poses": self.path.height, "shift": asdict(self.shift)} | {name: getattr(self, name) for name in names}
        body["origin"] = self.origin and asdict(self.origin)
        body["receiver"] = self.receiver and asdict(self.receiver)
        body["inputs"] = [asdict(one) for one in self.inputs]
        if self.score is not None:
            figures = asdict(self.score)
            left_out = {name: figures.pop(name) for name in ("early", "without_truth", "unknown")}
            body |= figures | {"unscored": left_out}
        return json_object(body, self.findings)

    def __repr__(self) -> str:
        from leadline.report.alignment.text import alignment_text

        return alignment_text(self, self._details)


def correction(kind: ShiftKind, track: Track) -> Correction:
    """The final correction, with its matrix split into a scale and a rotation by the polar decomposition."""
    open_parts = {part.split()[0] for part in track.undetermined}  # A name can go on to give a direction.
    scale = degrees = axis = None
    if "stretch" not in open_parts:
        left, stretches, right = np.linalg.svd(track.matrix)
        if "scale" not in open_parts:
            scale = 1.0 if kind in ("offset", "rigid") else float(stretches.prod() ** (1 / len(stretches)))
        if "rotation" not in open_parts and np.linalg.det(track.matrix) > 0:
            degrees, axis = _angle_and_axis(left @ right)
    return Correction(
        kind, scale, degrees, axis, tuple(track.offset.tolist()), tuple(map(tuple, track.matrix.tolist()))
    )


def undetermined_findings(track: Track) -> list[Finding]:
    """A warning if the readings leave a part of the shift undetermined."""
    if not track.undetermined:
        return []
    remedy = (
        "Add readings at places, or from beacons, that are far apart and not on one line; or use a simpler --shift."
    )
    return [Finding("undetermined", "warning", f"The readings leave open: {'; '.join(track.undetermined)}.", remedy)]


def _angle_and_axis(rotation: Floats) -> tuple[float, tuple[float, ...] | None]:
    if len(rotation) == 2:
        return float(np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0]))), None
    from scipy.spatial.transform import Rotation

    vector = Rotation.from_matrix(rotation).as_rotvec(degrees=True)
    degrees = float(np.linalg.norm(vector))
    return degrees, tuple((vector / degrees).tolist()) if degrees else None
