"""Check that the archives in dist/ hold what Git tracks, no less and no more. `make dist` runs this."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
METADATA = {"METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"}


def differences(archive: Path, found: set[str], expected: set[str]) -> list[str]:
    print(f"{archive.name}: {len(found)} files, {archive.stat().st_size / 1000:.0f} kB")
    missing = [f"{archive.name} lacks {name}" for name in sorted(expected - found)]
    return missing + [f"{archive.name} has the stray file {name}" for name in sorted(found - expected)]


def main() -> None:
    listing = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, text=True, check=True)
    tracked = set(listing.stdout.splitlines())
    (wheel,), (source,) = ROOT.glob("dist/*.whl"), ROOT.glob("dist/*.tar.gz")
    release = source.name.removesuffix(".tar.gz")

    package = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    with zipfile.ZipFile(wheel) as zipped:
        expected = package | {f"{release}.dist-info/{name}" for name in METADATA}
        problems = differences(wheel, set(zipped.namelist()), expected)
    with tarfile.open(source) as tarred:
        found = {name.removeprefix(f"{release}/") for name in tarred.getnames()}
        problems += differences(source, found, tracked | {"PKG-INFO"})
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
