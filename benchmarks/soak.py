"""500 captures arrive while the screen is open. Its memory must stay flat."""

import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import psutil
from measure import OPTUI, parser, report, scaled_capture
from terminal import Terminal

CAPTURES = 500


def main() -> None:
    (source,) = scaled_capture(parser(__doc__).parse_args().work, "csv", rows=2500).iterdir()
    megabytes = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Terminal([*OPTUI, "watch", folder], size=(150, 40)) as terminal,
    ):
        for number in range(1, CAPTURES + 1):
            started = datetime(2026, 1, 1) + timedelta(minutes=number)
            shutil.copytree(source, Path(folder, f"host_1_{started:%Y%m%d%H%M%S}000_ascend_pt"))
            terminal.sees(f"run {number} of {number}")
            if number % 100 == 0:
                megabytes[number] = psutil.Process(terminal.process.pid).memory_info().rss / 1e6
                print(f"after {number} captures: {megabytes[number]:,.0f} MB")
    report("memory after 500 over that after 100", megabytes[CAPTURES] / megabytes[100], 1.1)


if __name__ == "__main__":
    main()
