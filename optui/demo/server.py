"""The server that the demo tunes. It runs no model: its times come from a model of batching."""

import argparse
import asyncio
import json
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

_STEP_S = 0.003
_PER_SEQUENCE_S = 0.00012
_PER_PROMPT_TOKEN_S = 0.000008


@dataclass
class _Sequence:
    prompt_left: int
    output_left: int
    tokens: asyncio.Queue[None] = field(default_factory=asyncio.Queue)


class _Engine:
    """Each step reads prompts up to its budget of tokens, and gives each other sequence one token."""

    def __init__(self, most_sequences: int, most_tokens: int) -> None:
        self._most_sequences, self._most_tokens = most_sequences, most_tokens
        self._waiting: deque[_Sequence] = deque()
        self._running: list[_Sequence] = []
        self._stepping: asyncio.Task[None] | None = None

    def add(self, sequence: _Sequence) -> None:
        self._waiting.append(sequence)
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step_until_idle())

    async def _step_until_idle(self) -> None:
        while self._waiting or self._running:
            while self._waiting and len(self._running) < self._most_sequences:
                self._running.append(self._waiting.popleft())
            read = 0
            for sequence in self._running:
                part = min(sequence.prompt_left, self._most_tokens - read)
                sequence.prompt_left -= part
                read += part
            await asyncio.sleep(_STEP_S + _PER_SEQUENCE_S * len(self._running) + _PER_PROMPT_TOKEN_S * read)
            for sequence in self._running:
                if not sequence.prompt_left:
                    sequence.output_left -= 1
                    sequence.tokens.put_nowait(None)
            self._running = [sequence for sequence in self._running if sequence.output_left > 0]


def _event(**fields: object) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


def application(most_sequences: int, most_tokens: int) -> web.Application:
    engine = _Engine(most_sequences, most_tokens)

    async def complete(request: web.Request) -> web.StreamResponse:
        body = await request.json()
        prompt, output = len(body["prompt"]), body["max_tokens"]
        engine.add(sequence := _Sequence(prompt, output))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(output):
            await sequence.tokens.get()
            await response.write(_event(choices=[{"index": 0, "text": " synthetic"}]))
        usage = {"prompt_tokens": prompt, "completion_tokens": output}
        await response.write(_event(choices=[], usage=usage) + b"data: [DONE]\n\n")
        return response

    async def models(_request: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": "synthetic"}]})

    app = web.Application()
    app.add_routes(
        [web.post("/v1/completions", complete), web.get("/v1/models", models), web.get("/health", models)]
    )
    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--max-num-seqs", type=int, default=4)
    parser.add_argument("--max-num-batched-tokens", type=int, default=2048)
    options = parser.parse_args()
    if min(options.max_num_seqs, options.max_num_batched_tokens) < 1:
        parser.error("The limits of a batch must be 1 or more.")
    print("This server is synthetic: its times come from a cost model, not from a device.")
    app = application(options.max_num_seqs, options.max_num_batched_tokens)
    web.run_app(app, host="127.0.0.1", port=options.port, print=None, shutdown_timeout=0.1, backlog=1024)


if __name__ == "__main__":
    main()
