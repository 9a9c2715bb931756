"""A real robot's odometry (Plaza2) and two ORB-SLAM runs (TUM fr2/desk)."""

import pytest

import leadline as ll


def plaza(shared, **options):
    folder = shared / "data" / "plaza"
    options |= {name: folder / options[name] for name in ("fixes", "ranges", "beacons") if name in options}
    return ll.align(folder / "odometry.csv", truth=folder / "truth.csv", score_from=60, **options)


def tum(shared, name, shift):
    truth = shared / "data" / "tum" / "fr2_desk_groundtruth.txt"
    return ll.align(truth.with_name(name), fixes=truth, truth=truth, noise=0.01, shift=shift, smooth=True)


def assert_sound(result, rmse):
    assert result.rmse <= rmse
    assert result.coverage >= 0.85
    assert result.score.unknown == 0
    assert not [finding for finding in result.findings if finding.severity == "severe"]


@pytest.mark.parametrize(("every", "isam2"), [(10, 0.41), (50, 0.78), (200, 2.56)])
def test_fixes_do_about_as_well_as_a_hand_tuned_pose_graph(shared, every, isam2):
    assert_sound(plaza(shared, fixes=f"fixes-every-{every}.csv", noise=0.5, shift="rigid"), 1.1 * isam2)


def test_real_ranges_that_read_long(shared):
    assert_sound(plaza(shared, ranges="ranges.csv", beacons="beacons.csv", noise=0.55, shift="rigid"), 0.6)


def test_a_constant_offset_is_said_not_to_fit(shared):
    result = plaza(shared, fixes="fixes-every-10.csv", noise=0.5, shift="offset", drift="none")
    assert result.findings[0].code == "model-does-not-fit"


def test_a_slam_run_meets_its_ground_truth(shared):
    assert tum(shared, "fr2_desk_ORB.txt", "rigid").rmse <= 0.010


def test_a_monocular_run_finds_its_scale(shared):
    result = tum(shared, "fr2_desk_ORB_kf_mono.txt", "similarity")
    assert result.shift.scale == pytest.approx(2.23, abs=0.02)
    assert result.path.height == 157
