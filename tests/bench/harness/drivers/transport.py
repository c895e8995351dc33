"""The ways in which whole messages travel to and from a server."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO, Protocol

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


class Transport(Protocol):
    def send(self, message: bytes) -> None:
        """Raises `BrokenPipeError` if the server has gone."""

    def messages(self) -> Iterator[bytes]:
        """Ends when the server closes its side."""

    def close(self) -> None: ...


class Lines:
    """One message a line, on a pair of pipes."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer

    def send(self, message: bytes) -> None:
        self._writer.write(self._frame(message))
        self._writer.flush()

    def messages(self) -> Iterator[bytes]:
        with self._reader:
            yield from iter(self._read, b"")

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._writer.close()

    def _frame(self, message: bytes) -> bytes:
        return message + b"\n"

    def _read(self) -> bytes:
        return self._reader.readline()


class Headers(Lines):
    """`Content-Length` headers, as in the Language Server Protocol."""

    def _frame(self, message: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%s" % (len(message), message)

    def _read(self) -> bytes:
        length = 0
        while header := self._reader.readline().strip():
            name, _, value = header.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
        return self._reader.read(length)


class WebSocket:
    def __init__(self, url: str) -> None:
        self._open = ExitStack()
        self._socket = self._open.enter_context(
            connect(url, proxy=None, max_size=None, ping_interval=None)
        )

    def send(self, message: bytes) -> None:
        try:
            self._socket.send(message, text=True)
        except ConnectionClosed as error:
            raise BrokenPipeError from error

    def messages(self) -> Iterator[bytes]:
        with suppress(ConnectionClosed):
            while True:
                yield self._socket.recv(decode=False)

    def close(self) -> None:
        self._open.close()
