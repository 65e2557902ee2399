"""A server of LibreTranslate's protocol.

One thread translates. It takes all the requests that are waiting for a model as one batch, so a
lone request waits for no other, and batches grow with the load. A sentence's translation does not
depend on its batch. No request's text is logged, not even in an error.
"""

import asyncio
import hmac
import html
import json
import logging
import signal
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from string import Template
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qs

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from wmt17_plugin.documents import html as html_documents
from wmt17_plugin.documents.segment import Broken, Part, Segment, rendered, text_piece, translated
from wmt17_plugin.languages.codes import Side, name_of_language
from wmt17_plugin.languages.identifier import lead_over
from wmt17_plugin.translation.translator import Translator

logger = logging.getLogger(__name__)

MOST_BYTES, MOST_CHARACTERS, MOST_TEXTS = 2_000_000, 100_000, 1000  # of a request
MOST_WAITING, MOST_WAITING_CHARACTERS = 256, 1_000_000  # requests, with those being translated
_SECONDS_TO_SEND, _SECONDS_TO_FINISH = 30, 300  # for a request's body, and for all after SIGTERM
_REFUSALS = {
    400: "The request is wrong, or no model has its direction.",
    403: "The API key is wrong.",
    413: f"A request may have {MOST_TEXTS:,} texts and {MOST_CHARACTERS:,} characters, in "
    f"{MOST_BYTES:,} bytes. Send it in parts.",
    429: f"{MOST_WAITING} requests or {MOST_WAITING_CHARACTERS:,} characters may wait. Try again.",
}


class Query(BaseModel):
    q: str | list[str] = Field(description="The text, or a list of texts.")
    source: str = Field(description="A code of /languages, or auto.")
    target: str = Field(description="A code of /languages.")
    format: Literal["text", "html", None] = Field("text", description="text or html.")
    api_key: str | None = Field(None, description="Needed if the server has one.")


class _Job(NamedTuple):
    translator: Translator
    parts: Sequence[Part]
    characters: int
    answer: "asyncio.Future[list[str]]"


class Batcher:
    def __init__(self) -> None:
        self._jobs: list[_Job] = []  # until they are answered
        self._thread = ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None

    async def translated(self, translator: Translator, parts: list[Part], size: int) -> list[str]:
        waiting = size + sum(job.characters for job in self._jobs)
        if len(self._jobs) >= MOST_WAITING or waiting > MOST_WAITING_CHARACTERS:
            raise HTTPException(429, _REFUSALS[429], {"Retry-After": "1"})
        self._jobs.append(job := _Job(translator, parts, size, asyncio.Future()))
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await asyncio.shield(job.answer)

    async def _work(self) -> None:
        while self._jobs:
            batch, room = [], MOST_CHARACTERS
            for job in self._jobs:
                if job.translator is self._jobs[0].translator and job.characters <= room:
                    batch.append(job)
                    room -= job.characters
            await self._answer(batch)
            self._jobs = [job for job in self._jobs if not job.answer.done()]

    async def _answer(self, batch: Sequence[_Job]) -> None:
        parts, translate = [x for job in batch for x in job.parts], batch[0].translator.translate
        work = self._thread.submit(translated, parts, translate)
        try:
            texts = iter(await asyncio.wrap_future(work))
        except Exception as error:
            if batch[1:]:  # one request's failure must not be another's
                for job in batch:
                    await self._answer([job])
                return
            logger.warning(f"A translation failed with {type(error).__name__}.")
            batch[0].answer.set_exception(HTTPException(500, "The translation failed."))
        else:
            for job in batch:
                job.answer.set_result(list(islice(texts, len(job.parts))))


class Service:
    """The protocol. Without `api_key`, it answers only requests that are addressed to `hosts`."""

    def __init__(self, translators: list[Translator], api_key: str, hosts: list[str]) -> None:
        self._translators, self._api_key, self._hosts = translators, api_key, hosts
        self._batcher = Batcher()

    def application(self) -> Starlette:
        async def refusal(_: Request, error: Any) -> Response:
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)

        constants = {
            "/languages": JSONResponse(list(self._languages())),
            "/health": JSONResponse({"status": "ok"}),
            "/openapi.json": JSONResponse(_specification()),
            **dict.fromkeys(("/", "/docs"), HTMLResponse(_page())),
        }
        routes = [Route(path, each, methods=["GET", "POST"]) for path, each in constants.items()]
        routes.append(Route("/translate", self._translate, methods=["POST"]))
        return Starlette(routes=routes, exception_handlers={HTTPException: refusal})

    def _languages(self) -> Iterator[dict[str, Any]]:
        directions = [(each.source_lang, each.target_lang) for each in self._translators]
        for code in dict.fromkeys(chain(*directions)):
            targets = [target for source, target in directions if source == code]
            yield {"code": code, "name": name_of_language(code), "targets": targets}

    async def _translate(self, request: Request) -> Response:
        query = await self._query(request)
        texts = [query.q] if isinstance(query.q, str) else query.q
        if len(texts) > MOST_TEXTS or (size := sum(map(len, texts))) > MOST_CHARACTERS:
            raise HTTPException(413, _REFUSALS[413])
        translator = self._translator(query, " ".join(texts))
        try:
            documents = [_parts(text, query.format == "html") for text in texts]
        except Broken as error:
            raise HTTPException(400, f"q, {error}") from None
        found = iter(await self._batcher.translated(translator, list(chain(*documents)), size))
        translations = ["".join(islice(found, len(parts))) for parts in documents]
        answer: dict[str, Any] = {"translatedText": translations}
        if query.source == "auto":
            answer["detectedLanguage"] = [{"language": translator.source_lang}] * len(texts)
        return JSONResponse({k: x[0] if isinstance(query.q, str) else x for k, x in answer.items()})

    async def _query(self, request: Request) -> Query:
        # A web page could otherwise reach us by making its own name resolve to loopback.
        if not self._api_key and request.url.hostname not in self._hosts:
            raise HTTPException(403, f"Without an API key, call this server {self._hosts[0]}.")
        try:
            fields = await asyncio.wait_for(_fields(request), _SECONDS_TO_SEND)
            given = str(fields.get("api_key")).encode()
            if self._api_key and not hmac.compare_digest(given, self._api_key.encode()):
                raise HTTPException(403, _REFUSALS[403])
            return Query.model_validate_json(json.dumps(fields))  # which refuses half a character
        except ValidationError as error:
            place, problem = error.errors()[0]["loc"], error.errors()[0]["msg"]
            raise HTTPException(400, f"{place[0] if place else 'q'}: {problem}.") from None
        except (ValueError, AttributeError, RecursionError, asyncio.TimeoutError, ClientDisconnect):
            raise HTTPException(400, "Send one whole JSON object or a form, in UTF-8.") from None

    def _translator(self, query: Query, text: str) -> Translator:
        found = self._translators
        found = [found[n] for n in Side(query.target).closest([x.target_lang for x in found])]
        if query.source != "auto":
            found = [found[n] for n in Side(query.source).closest([x.source_lang for x in found])]
        if not (found and query.source and query.target):
            served = ", ".join(f"{x.source_lang} to {x.target_lang}" for x in self._translators)
            raise HTTPException(400, f"That direction is not served. These are: {served}.")
        return min(found, key=lambda x: lead_over(x.source_lang, text)) if found[1:] else found[0]


def _parts(text: str, is_html: bool) -> Sequence[Part]:
    if is_html:
        return html_documents.read(text).parts
    return [Segment([text_piece(text)], rendered, text)]


async def _fields(request: Request) -> Any:
    size = 0

    async def receive() -> Any:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > MOST_BYTES:
            raise HTTPException(413, _REFUSALS[413])
        return message

    limited, kind = Request(request.scope, receive), request.headers.get("content-type", "")
    if "urlencoded" in kind:  # Starlette would read the raw UTF-8 that curl sends as Latin-1
        form = parse_qs((await limited.body()).decode(), keep_blank_values=True, errors="strict")
    elif "multipart" in kind:
        parts = await limited.form(max_files=0, max_part_size=MOST_BYTES)
        form = {name: list(map(str, parts.getlist(name))) for name in parts}
    else:
        return await limited.json()
    return {name: values if values[1:] else values[0] for name, values in form.items()}


def _specification() -> dict[str, Any]:
    def operation(summary: str, answer: str) -> dict[str, Any]:
        return {"summary": summary, "responses": {"200": {"description": answer}}}

    translate = operation("Translate", '{"translatedText": …}, with a list for a list.')
    translate["responses"] |= {str(code): {"description": x} for code, x in _REFUSALS.items()}
    kinds = ("application/json", "application/x-www-form-urlencoded", "multipart/form-data")
    content = {kind: {"schema": Query.model_json_schema()} for kind in kinds}
    languages = operation("List the languages", "Each one's code, name and targets.")
    paths = {
        "/translate": {"post": translate | {"requestBody": {"content": content}}},
        "/languages": {"get": languages},
        "/health": {"get": operation("Check the server", '{"status": "ok"}')},
    }
    info = {"title": "wmt17 serve", "version": version("wmt17_plugin")}
    return {"openapi": "3.1.0", "info": info, "paths": paths}


def _page() -> str:
    def rows(cells: dict[Any, Any]) -> str:
        descriptions = {key: html.escape(each["description"]) for key, each in cells.items()}
        return "".join(f"<tr><th>{key}<td>{text}" for key, text in descriptions.items())

    operations = (
        f"<h2>{method.upper()} {path}</h2><p>{each['summary']}."
        f"<table>{rows(each['responses'])}</table>"
        for path, methods in _specification()["paths"].items()
        for method, each in methods.items()
    )
    page = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    fields = rows(Query.model_json_schema()["properties"])
    return page.substitute(operations="\n".join(operations), fields=fields)


def serve(service: Service, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C, and then until the requests that are under way are answered."""
    # asyncio does this only for its own sockets. Without it, an answer's body waits for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        service.application(),
        log_level="warning",
        access_log=False,  # a client may put text into the address
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    for each in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises its signal again when it is done
        signal.signal(each, server.handle_exit)
    server.run([listener])
