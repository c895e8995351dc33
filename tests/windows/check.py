"""Drives a Windows build under Wine. Usage: check.py DSH_EXE SCRIPTED_MODEL"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path

DSH, MODEL = sys.argv[1:3]
URI = "file:///c%3A/w/a.rs"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def calls(name, **arguments):
    return {"calls": [{"name": name, "arguments": arguments}]}


class Editor:
    """Holds one unsaved buffer, and keeps the edits and tool results that it is sent."""

    def __init__(self, server, text):
        self.server, self.version, self.edits, self.results = server, 1, [], []
        capabilities = {"experimental": {"dsh": {"version": 1, "buffers": True}}}
        self.request("initialize", rootUri="file:///c%3A/w", capabilities=capabilities)
        document = {"uri": URI, "languageId": "rust", "version": 1, "text": text}
        self.send(method="textDocument/didOpen", params={"textDocument": document})
        self.send(method="dsh/editor/state", params={"dirty": [URI]})

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def request(self, method, **params):
        self.send(id=method, method=method, params=params)
        for message in map(json.loads, self.server.stdout):
            if message.get("id") == method:
                return message["result"]
            if message["method"] == "dsh/buffer/edit":
                self.apply(message)
            for event in message["params"].get("events", []):
                if event["type"] == "tool/result":
                    self.results.append(
                        event["data"]["message"]["content"][0]["content"][0]["text"]
                    )
        raise AssertionError(f"dsh ended before it answered {method}")

    def apply(self, request):
        uri, edits = request["params"]["uri"], request["params"]["edits"]
        self.edits += [(uri, edit["range"]["start"]["line"], edit["newText"]) for edit in edits]
        self.version += 1
        changes = [{"range": edit["range"], "text": edit["newText"]} for edit in edits]
        params = {"textDocument": {"uri": uri, "version": self.version}, "contentChanges": changes}
        self.send(method="textDocument/didChange", params=params)
        self.send(
            id=request["id"], result={"applied": True, "version": self.version, "saved": False}
        )


class Paths(unittest.TestCase):
    def start(self, script):
        """Returns the server, and where its `C:\\w` is."""
        prefix = self.enterContext(tempfile.TemporaryDirectory())
        model = self.enterContext(subprocess.Popen([MODEL], **PIPES))
        url = model.stdout.readline().strip()
        headers = {"Content-Type": "application/json"}
        post = urllib.request.Request(f"{url}/script", json.dumps(script).encode(), headers)
        urllib.request.urlopen(post).close()
        env = {"PATH": os.environ["PATH"], "HOME": prefix, "WINEDEBUG": "-all"}
        env |= {"DSH_HOME": r"C:\home", "DEEPSEEK_BASE_URL": url, "DEEPSEEK_API_KEY": "scripted"}
        subprocess.run(["wine", DSH, "--version"], env=env, check=True)
        self.addCleanup(subprocess.run, ["wineserver", "--wait"], env=env, check=True)
        workspace = Path(prefix, ".wine/drive_c/w")
        workspace.mkdir()
        server = subprocess.Popen(["wine", DSH, "--framing", "lines"], env=env, **PIPES)
        return self.enterContext(server), workspace

    def test_a_uri_and_a_path_with_a_drive_letter_are_one_document(self):
        edit = calls("edit", file_path=r"C:\w\a.rs", old_string="n=1", new_string="n=2")
        reads = [calls("read", file_path=path) for path in (r"C:\w\a.rs", "c:/W/A.RS")]
        server, workspace = self.start([reads[0], edit, reads[1], {"text": ["Done."]}])
        (workspace / "a.rs").write_text("n=1\n")
        editor = Editor(server, "mine\nn=1\n")
        session = editor.request("dsh/session/new")["sessionId"]

        editor.request("dsh/agent/run", sessionId=session, content="Go")
        editor.request("dsh/command/run", sessionId=session, line="/rewind")

        self.assertIn("1\tmine\n2\tn=1", editor.results[0])
        self.assertIn("1\tmine\n2\tn=2", editor.results[2])
        self.assertEqual(editor.edits, [(URI, 1, "2"), (URI, 1, "1")])
        self.assertEqual((workspace / "a.rs").read_text(), "n=1\n")


unittest.main(argv=sys.argv[:1])
