"""Every task, reader, attack, corruption, layout and output: time and peak memory, beside a peer if there is one.

python -m benchmarks.breadth [--images 200 100000] [--only attack/ reader/lfw] [--csv FILE]

The faces are synthetic. Each part says how many of them it takes at most.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.breadth import attacks, audits, corruptions, outputs, readers
from benchmarks.files import Files
from benchmarks.measuring import measure

PARTS = (readers, corruptions, attacks, audits, outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[200, 100_000])
    parser.add_argument(
        "--only", nargs="+", default=[""], help="keep the cases whose names hold one of these"
    )
    parser.add_argument("--folder", type=Path, default=Path("out/faces"))
    parser.add_argument("--csv", type=Path)
    options, rows = parser.parse_args(), []
    for count in options.images:
        files = Files(options.folder, count)
        files.labels()
        for case in (case for part in PARTS for case in part.cases(files)):
            if not any(text in case.name for text in options.only):
                continue
            ours = measure(case.setup)
            row = {"case": case.name, "images": case.images, "seconds": ours.seconds, "GB": ours.gigabytes}
            line = f"{case.name:48}{case.images:>8,}{ours.seconds:9.3f} s{ours.gigabytes:6.2f} GB"
            if case.peer:
                theirs = measure(case.peer.setup)
                row |= {"peer": case.peer.name, "peer seconds": theirs.seconds, "peer GB": theirs.gigabytes}
                line += f"   {case.peer.name:15}{theirs.seconds:9.3f} s{theirs.seconds / ours.seconds:7.2f}×"
            print(line, flush=True)
            rows.append(row)
            if options.csv:
                pd.DataFrame(rows).round(4).to_csv(options.csv, index=False)


if __name__ == "__main__":
    main()
