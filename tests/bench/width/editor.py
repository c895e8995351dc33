"""As much of an editor as the server needs: unsaved ASCII buffers that take edits."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness.drivers.rpc import Json
from width.doors import Native, Server


class Editor:
    """Make it before the door starts."""

    def __init__(self, door: Server) -> None:
        self._door = door
        self._texts: dict[str, str] = {}
        self._versions: dict[str, int] = {}
        door.handlers.update(
            {
                "dsh/buffer/edit": self._edit,
                "dsh/buffer/save": self._save,
                "fs/read_text_file": lambda params: {"content": self.text(Path(params["path"]))},
                "fs/write_text_file": self._write,
            }
        )

    def text(self, path: Path) -> str:
        return self._texts.get(path.as_uri()) or path.read_text()

    def open(self, texts: dict[Path, str]) -> None:
        """Returns once the server has them. Over ACP it learns of each when a tool names it."""
        for path, text in texts.items():
            uri = path.as_uri()
            self._texts[uri], self._versions[uri] = text, 0
            document = {"uri": uri, "languageId": "rust", "version": 0, "text": text}
            self._notify("textDocument/didOpen", {"textDocument": document})
        self._notify("dsh/editor/state", {"dirty": list(self._texts)})
        self.settle()

    def close(self, path: Path) -> None:
        del self._texts[path.as_uri()]
        self._notify("textDocument/didClose", {"textDocument": {"uri": path.as_uri()}})

    def announce(self, uri: str, change: Json) -> None:
        """Tells the server of a change, without making it here."""
        self._versions[uri] += 1
        document = {"uri": uri, "version": self._versions[uri]}
        self._notify(
            "textDocument/didChange", {"textDocument": document, "contentChanges": [change]}
        )

    def settle(self) -> None:
        """Messages take effect in order, so any answer comes after all that were sent."""
        if isinstance(self._door, Native):
            self._door.driver.rpc.call("dsh/command/list", {"sessionId": self._door.session})

    def _notify(self, method: str, params: Json) -> None:
        if isinstance(self._door, Native):
            self._door.driver.rpc.notify(method, params)

    def _edit(self, params: Json) -> Json:
        uri = params["uri"]
        for edit in reversed(params["edits"]):
            text, at = self._texts[uri], edit["range"]["start"]
            start = sum(map(len, text.splitlines(keepends=True)[: at["line"]])) + at["character"]
            self._texts[uri] = text[:start] + edit["newText"] + text[start + len(edit["oldText"]) :]
            self.announce(uri, {"range": edit["range"], "text": edit["newText"]})
        return {"applied": True, "version": self._versions[uri]}

    def _save(self, params: Json) -> Json:
        uri = params["uri"]
        Path(unquote(urlsplit(uri).path)).write_text(self._texts[uri])
        self._notify("textDocument/didSave", {"textDocument": {"uri": uri}})
        return {"ok": True, "version": self._versions[uri]}

    def _write(self, params: Json) -> Json:
        self._texts[Path(params["path"]).as_uri()] = params["content"]
        return {}
