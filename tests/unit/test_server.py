"""The protocol, the limits and the batches, with translators that are scripted."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
import requests
import uvicorn

from wmt17_plugin import server

DIRECTION = {"source": "en", "target": "de"}


class Scripted:
    def __init__(self, source_lang, change):
        self.source_lang, self.target_lang, self.change = source_lang, "de", change
        self.batches, self.has_begun, self.may_go = [], threading.Event(), threading.Event()
        self.may_go.set()

    def translate(self, lines):
        self.batches += [lines] * bool(lines)
        self.has_begun.set()
        assert self.may_go.wait(30)
        if "fail" in lines:
            raise ValueError(lines)
        return list(map(self.change, lines))


@pytest.fixture
def model():
    return Scripted("en", str.upper)


@pytest.fixture
def url(model):
    service = server.Service([model, Scripted("fr", str.lower)], "", ["127.0.0.1"])
    running = uvicorn.Server(uvicorn.Config(service.application(), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=running.run, args=([listener],))).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        model.may_go.set()
        running.should_exit = True
        thread.join()


def ask(url, q, **fields):
    return requests.post(f"{url}/translate", json={"q": q, **DIRECTION, **fields})


@pytest.mark.parametrize("how", ["json", "data", "files"])
@pytest.mark.parametrize(("q", "expected"), [("ä\nb ", "Ä\nB "), (["a", ""], ["A", ""])])
def test_a_text_or_a_list_is_taken_as_json_or_a_form(url, how, q, expected):
    fields = {"q": q, **DIRECTION, "alternatives": "0"}
    if how == "files":
        fields = [(k, (None, x)) for k, v in fields.items() for x in ([v] if str(v) == v else v)]
    assert requests.post(f"{url}/translate", **{how: fields}).json() == {"translatedText": expected}


def test_a_form_may_have_raw_utf_8_as_curl_sends_it(url):
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = requests.post(f"{url}/translate", "q=ä&source=en&target=de".encode(), headers=kind)
    assert answer.json() == {"translatedText": "Ä"}


def test_a_language_may_be_a_variety_or_be_detected(url):
    assert ask(url, "a", source="en-US", target="de_AT").json() == {"translatedText": "A"}
    found = ask(url, "Le chien court dans le jardin.", source="auto").json()
    assert found["translatedText"] == "le chien court dans le jardin."
    assert found["detectedLanguage"]["language"] == "fr"


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"json": DIRECTION}, 400, "q: Field required"),
        ({"json": {"q": [1], **DIRECTION}}, 400, "q: "),
        ({"json": {"q": "\ud800", **DIRECTION}}, 400, "q: "),
        ({"json": {"q": "a", "format": "pdf", **DIRECTION}}, 400, "format: "),
        ({"json": {"q": "a\n<!--", "format": "html", **DIRECTION}}, 400, "q, line 2"),
        ({"json": {"q": "a", "source": "", "target": "de"}}, 400, "en to de, fr to de"),
        ({"json": ["a"]}, 400, "JSON object"),
        ({"data": b"\xff{"}, 400, "JSON object"),
        ({"json": {"q": "a" * 100_001, **DIRECTION}}, 413, "100,000 characters"),
        ({"json": {"q": [""] * 1001, **DIRECTION}}, 413, "1,000 texts"),
        ({"data": {"q": "a" * 2_000_001}}, 413, "2,000,000 bytes"),
        ({"json": {"q": "a", **DIRECTION}, "headers": {"Host": "example.org"}}, 403, "API key"),
    ],
)
def test_a_bad_request_is_refused_clearly(url, model, request_, status, message):
    answer = requests.post(f"{url}/translate", **request_)
    assert answer.status_code == status
    assert message in answer.json()["error"]
    assert not model.batches


def test_waiting_requests_are_one_batch_and_more_are_refused_at_once(
    url, model, monkeypatch, caplog
):
    monkeypatch.setattr(server, "MOST_WAITING", 4)
    model.may_go.clear()
    with ThreadPoolExecutor(8) as clients:
        first = clients.submit(ask, url, "first")
        assert model.has_begun.wait(30)
        others = {clients.submit(ask, url, q): q for q in "abcde"}
        refused = list(islice(as_completed(others), 2))
        assert [each.result().status_code for each in refused] == [429, 429]
        assert requests.get(f"{url}/health").json() == {"status": "ok"}
        model.may_go.set()
    assert first.result().json() == {"translatedText": "FIRST"}
    assert list(map(len, model.batches)) == [1, 3]
    for answer in others.keys() - refused:
        assert answer.result().json() == {"translatedText": others[answer].upper()}


def test_a_failure_is_its_own_requests_alone_and_logs_no_text(url, model, monkeypatch, caplog):
    monkeypatch.setattr(server, "MOST_WAITING", 3)
    model.may_go.clear()
    with ThreadPoolExecutor(8) as clients:
        clients.submit(ask, url, "first")
        assert model.has_begun.wait(30)
        # Of three, one is refused. That shows that two are waiting.
        answers = [clients.submit(ask, url, q) for q in ("fail", "good", "good")]
        next(as_completed(answers))
        model.may_go.set()
    assert answers[0].result().status_code in (429, 500)
    assert 200 in [each.result().status_code for each in answers[1:]]
    assert ask(url, "fail").status_code == 500
    assert "failed with ValueError" in caplog.text
    assert "'fail'" not in caplog.text


def test_the_description_names_every_field_and_its_page_loads_nothing_from_outside(url):
    page, paths = (
        requests.get(f"{url}/docs").text,
        requests.get(f"{url}/openapi.json").json()["paths"],
    )
    schema = paths["/translate"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert schema["required"] == ["q", "source", "target"]
    assert all(name in page for name in [*paths, *schema["properties"]])
    assert re.findall(r'(?:src|href|action)="(.*?)"', page) == [
        *("data:,", "openapi.json", "languages", "translate")
    ]
