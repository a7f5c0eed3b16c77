"""A program on a pseudo-terminal, and what an emulator makes of its output."""
import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import contextmanager

import pytest

from support.processes import wait_until

ENTER_ALTERNATE, LEAVE_ALTERNATE = b"\033[?1049h", b"\033[?1049l"


class Terminal:
    def __init__(self, columns, rows):
        pyte = pytest.importorskip("pyte")
        self.controller, self.device = pty.openpty()
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.resize(columns, rows)
        self.first_settings = self.settings()

    def settings(self):
        return termios.tcgetattr(self.device)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.controller, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.controller, keys.encode())

    def text(self):
        while select.select([self.controller], [], [], 0.05)[0]:
            more = os.read(self.controller, 1 << 16)
            self.output += more
            self.stream.feed(more)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def wait_for(self, *words):
        """Returns the screen, once it has them all."""
        return wait_until(lambda: all(map((text := self.text()).__contains__, words)) and text,
                          f"the screen has {words}", interval=0)

    def is_as_it_was(self):
        self.text()
        return (self.settings() == self.first_settings and not self.screen.cursor.hidden and
                self.output.count(ENTER_ALTERNATE) == self.output.count(LEAVE_ALTERNATE))

    def finish(self, status=0):
        """Returns the lines that the program left on the ordinary screen."""
        wait_until(lambda: self.text() is None or self.process.poll() is not None, "it has ended",
                   interval=0)
        assert self.is_as_it_was() and self.process.returncode == status
        return self.output.rpartition(LEAVE_ALTERNATE)[2].decode().splitlines()


@contextmanager
def on_terminal(*command, columns=100, rows=24, **variables):
    terminal = Terminal(columns, rows)
    ends = {name: terminal.device for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen(["setsid", "--ctty", *map(str, command)], **ends,
                          env={**os.environ, "TERM": "xterm", **variables}) as terminal.process:
        try:
            yield terminal
        finally:
            terminal.process.kill()
            os.close(terminal.controller)
            os.close(terminal.device)
