"""What `wmt17 serve` adds to a sentence, what it gains from many clients, and its memory."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import psutil

from wmt17_plugin import Translator
from wmt17_plugin.io.lines import read_lines

CLIENTS, SENTENCES, REQUESTS = 32, 640, 10_000


def serving_report(model: Path, data: Path, repeats: int) -> str:
    """Python, one client and many clients take turns."""
    translator = Translator(model)
    lines = cycle(read_lines(data / f"tatoeba/test.{translator.source_lang}.gz"))
    command = [sys.executable, "-m", "wmt17_plugin", "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = int(re.findall(r":(\d+)\. ", server.stderr.readline())[0])
            clients = _Clients(port, translator.source_lang, translator.target_lang)
            turns = [
                _turn(translator, clients, [*islice(lines, SENTENCES)]) for _ in range(repeats)
            ]
            before = psutil.Process(server.pid).memory_info().rss
            clients.seconds([*islice(lines, REQUESTS)], CLIENTS)
            after = psutil.Process(server.pid).memory_info().rss
        finally:
            server.terminate()
    python, one, many = (1000 * median(each) / SENTENCES for each in zip(*turns, strict=True))
    return (
        f"## `wmt17 serve`\n\nA sentence of Tatoeba takes {python:.2f} ms in Python, and "
        f"{one:.2f} ms from one client. {CLIENTS} clients get {1000 / many:.0f} sentences a "
        f"second, which is {one / many:.2f} times as many as one gets (medians of {repeats} "
        f"turns). {REQUESTS:,} more requests took its memory from {before / 1e6:.0f} to "
        f"{after / 1e6:.0f} MB.\n"
    )


class _Clients:
    """Each keeps its connection. They write HTTP by hand, to leave the cores to the server."""

    def __init__(self, port: int, source: str, target: str) -> None:
        self._port, self._direction = port, {"source": source, "target": target}

    def seconds(self, lines: Sequence[str], count: int) -> float:
        async def together() -> None:
            await asyncio.gather(*(self._ask(waiting) for _ in range(count)))

        waiting, began = iter(lines), time.perf_counter()
        asyncio.run(together())
        return time.perf_counter() - began

    async def _ask(self, lines: Iterator[str]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        for line in lines:
            body = json.dumps({"q": line, **self._direction})
            head = f"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\nContent-Type: application/json\r\n\r\n{body}".encode())
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
        writer.close()


def _turn(translator: Translator, clients: _Clients, lines: Sequence[str]) -> list[float]:
    translator.translate(lines)  # so that no side is timed with empty caches
    clients.seconds(lines, CLIENTS)
    began = time.perf_counter()
    for line in lines:
        translator.translate([line])
    return [time.perf_counter() - began, *(clients.seconds(lines, n) for n in (1, CLIENTS))]
