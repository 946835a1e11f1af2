"""Finds the examples in a page of the manual, and follows them as a reader would."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from pathlib import Path

import httpx
import reference

ONLY_PARSED = {
    "a local language model": r"--model local",
    "training": r"^armrag train (dpr|condenser)",
    "another encoder": r"--encoder ",
    "a Ray cluster": r"--ray ",
    "PostgreSQL": r"postgresql://",
    "the public data sets": r"\$DATA",
}
"""What these tests lack, and the commands that need it. The tests of each feature run them."""
NOT_OURS = ("pip ", "make ", "ray ", "python benchmarks/")
ASKED = "How many VIP customers are active?"
PROXY, OLLAMA = r"(http://)?(127\.0\.0\.1|localhost):8100", "http://localhost:11434/v1"


def blocks(text, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)
    return [block for language, block in found if language in languages]


def scripts(text):
    """Each block of commands. In a transcript, those are the lines after a prompt."""
    for language, block in re.findall(r"^```(sh|text)\n(.*?)^```", text, re.M | re.S):
        if language == "text":
            block = "\n".join(re.findall(r"^\$ (\w+='[^']*'|.*)", block, re.M))
        if block:
            yield block


def lines(script):
    """A script's commands, without comments, and with the variables that it sets filled in."""
    script = re.sub(r"\\\n|\n  ", " ", script)
    for line in (script := re.sub(r" +# .*", "", script)).splitlines():
        for name, _, value in reversed(re.findall(r"""\b([A-Z_]+)=(["']?)(.*)\2$""", script, re.M)):
            line = re.sub(rf"\${name}\b", lambda _, value=value: value, line)
        if line and not re.match(r"\w+=", line) and not line.startswith(NOT_OURS):
            yield line


def lack(line):
    return next((what for what, pattern in ONLY_PARSED.items() if re.search(pattern, line)), None)


class Reader:
    """Types examples in, with the scripted server for a model, and real ids for made-up ones."""

    def __init__(self, cli, serve, server, monkeypatch):
        self.cli, self.serve, self.server, self.monkeypatch = cli, serve, server, monkeypatch
        self.proxy, self.output = None, []

    def follow(self, script):
        """Once a command is only parsed, so are those after it, which may need its result."""
        lacking = None
        for line in lines(script):
            lacking = lacking or lack(line)
            line, _, file = re.sub(" >>", " >", line).partition(" > ")
            program, *words = shlex.split(line.replace(OLLAMA, self.server.url))
            if not lacking:
                getattr(self, f"_{program}")(words)
                if file:
                    Path(Path(file).name).write_text(self.output[-1])
            elif program == "armrag":
                reference.parsed(words)

    def run(self, program, names):
        if re.search(PROXY, program):
            self._armrag(["serve"])
            program = re.sub(PROXY, self.proxy.url, program)
        program = program.replace(OLLAMA, self.server.url)
        result = eval(compile(program, "example", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if result:
            asyncio.run(result)

    def _armrag(self, words):
        words = [self._real(word, words[0]) for word in words]
        if words[0] == "serve":
            self.proxy = self.serve(*words[1:])
            assert self.proxy.http.get("/health").status_code == 200
        elif words[0] == "mcp":
            self._python(["-m", "armrag", *words])
        else:
            ran = self.cli(*words)
            assert ran.status == 0, f"armrag {shlex.join(words)}\n{ran.out}{ran.err}"
            self.output.append(ran.out)

    def _real(self, word, command):
        if word == "ID":
            return self.cli("feedback", "--json").lines[0]["id"]
        if not re.fullmatch("[0-9a-f]{16}", word):
            return word.replace("~/", "")
        entries = self.cli("export", "--collection", "default").lines
        field, value = ("owner", "ana") if command == "share" else ("status", "retired")
        return next(entry["id"] for entry in entries if entry.get(field) == value)

    def _export(self, words):
        for word in words:
            self.monkeypatch.setenv(*word.replace("…", "key").split("=", 1))

    def _python(self, words):
        subprocess.run([sys.executable, *words], stdin=subprocess.DEVNULL, check=True, timeout=120)

    def _curl(self, words):
        parser = ArgumentParser()
        parser.add_argument("url")
        parser.add_argument("-d")
        asked = parser.parse_args(words)
        assert re.match(PROXY, asked.url)
        body = asked.d.replace("chatcmpl-armrag…", self.proxy.chat(ASKED).id)
        as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
        url = re.sub(PROXY, self.proxy.url, asked.url)
        self.output.append(httpx.post(url, content=body, headers=as_curl_sends).text)
        assert json.loads(self.output[-1])["entry"]
