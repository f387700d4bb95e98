"""A bounded load test on loopback: what the server adds for one client, alone and beside a large row, then 64 clients
while a lineage dies.

usage: python benchmarks/load.py
"""

import asyncio
import json
import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, takewhile
from math import nan
from pathlib import Path
from urllib.parse import urlsplit

import tiebreak

EXAMPLES = Path(__file__).parents[1] / "examples"
CLIENTS, REQUESTS = 64, 5000


@contextmanager
def start_server(*arguments):
    command = [sys.executable, "-m", "tiebreak", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.split()[-1] for line in process.stderr if line.startswith("Serving")), process
        finally:
            process.terminate()


def replay(listener, replies):
    """An instant lineage."""

    async def handle(reader, writer):
        while head := await reader.read(1):
            head += await reader.readuntil(b"\r\n\r\n")
            if head.startswith(b"GET"):
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                continue
            request = json.loads(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))
            choice = {
                "message": {"role": "assistant", "content": replies[request["messages"][0]["content"]]},
                "finish_reason": "stop",
            }
            body = json.dumps({"choices": [choice]}).encode()
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )

    async def run():
        await (await asyncio.start_server(handle, sock=listener)).serve_forever()

    asyncio.run(run())


def ask(url, prompts):
    """One client on one connection. Yields each request's status and seconds."""
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        for prompt in prompts:
            start = time.perf_counter()
            connection.request(
                "POST", "/v1/chat/completions", json.dumps({"messages": [{"role": "user", "content": prompt}]}).encode()
            )
            response = connection.getresponse()
            response.read()
            yield response.status, time.perf_counter() - start


def select_large_row(url, rows):
    """The most candidates that a row may have, of about 10 kB each."""
    texts = [candidate.text for row in rows for candidate in row.candidates]
    long = [f"{(texts[n % len(texts)] * 10_000)[:10_000]}\nThe answer is {n}." for n in range(1024)]
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=200)) as connection:
        connection.request("POST", "/v1/select", json.dumps({"prompt": "?", "candidates": long}).encode())
        assert connection.getresponse().status == 200


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10


def main(selector):
    rows = list(tiebreak.read(EXAMPLES / "test.jsonl"))
    tiebreak.fit(EXAMPLES / "train.jsonl", selector, method="light")
    prompts, urls, lineages = [row.prompt for row in rows], {}, []
    for place, name in enumerate(rows[0].lineages()):
        with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
            urls[name] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            replies = {row.prompt: row.candidates[place].text for row in rows}
            lineages.append(multiprocessing.Process(target=replay, args=(listener, replies), daemon=True))
            lineages[-1].start()
    with start_server("--selector", selector, *(f"--lineage={name}={url},model=m" for name, url in urls.items())) as (
        url,
        server,
    ):
        direct, served = (
            statistics.median(seconds for _, seconds in ask(target, prompts * 2)) for target in (urls[name], url)
        )
        print(f"One client, {len(urls)} lineages: the server adds {1000 * (served - direct):.1f} ms at the median.")

        with ThreadPoolExecutor(1) as pool:
            large = pool.submit(select_large_row, url, rows)
            waits = [seconds for _, seconds in takewhile(lambda _: not large.done(), ask(url, cycle(prompts)))]
            large.result()
        print(
            f"Beside a 10 MB row, {len(waits)} requests took {1000 * statistics.median(waits or [nan]):.0f} ms at the "
            f"median, and {1000 * max(waits or [nan]):.0f} ms at most."
        )

        statuses, memory = [], {}

        def client(number):
            for status, _ in ask(url, [prompts[n % len(prompts)] for n in range(number, REQUESTS, CLIENTS)]):
                statuses.append(status)
                memory.setdefault(len(statuses) // 1000 * 1000, megabytes(server))
                if len(statuses) >= REQUESTS // 2:
                    lineages[0].kill()

        start, cpu = time.perf_counter(), cpu_seconds(server)
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(client, range(CLIENTS)))
        print(
            f"{CLIENTS} clients, one lineage killed midway: {dict(Counter(statuses))} at "
            f"{REQUESTS / (time.perf_counter() - start):.0f} a second, and "
            f"{1000 * (cpu_seconds(server) - cpu) / REQUESTS:.1f} ms of the server's CPU each."
        )
        print(f"Megabytes after each thousand requests: {memory}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "selector")
