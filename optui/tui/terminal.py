"""Textual's terminal driver, made fit for SSH."""

import codecs
import functools
import os

from textual.drivers import linux_driver

from optui.glyphs import to_ascii


class LenientDriver(linux_driver.LinuxDriver):
    def start_application_mode(self) -> None:
        # Textual decodes input strictly, so one byte that is not UTF-8 would end the app (its issue 6668).
        linux_driver.getincrementaldecoder = lambda name: functools.partial(  # type: ignore[attr-defined]
            codecs.getincrementaldecoder(name), errors="replace"
        )
        super().start_application_mode()  # type: ignore[no-untyped-call]


class AsciiDriver(LenientDriver):
    def write(self, data: str) -> None:
        super().write(to_ascii(data))


def abandon_terminal() -> None:
    """After a hang-up every write fails, and Textual would wait for ever on its writer."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)
