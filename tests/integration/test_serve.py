"""The installed `wmt17 serve` with a real model, through LibreTranslate's own client."""

import json
import shutil
import signal
import socket
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
import requests
from libretranslatepy import LibreTranslateAPI
from support import ROOT, first_valid_lines, serving, wmt17

from wmt17_plugin import Translator


@pytest.fixture(scope="module")
def backward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests/promises/stored/v1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "work/models/de-en/parallel"


@pytest.fixture(scope="module")
def url(model_folder, backward, tmp_path_factory):
    glossary = tmp_path_factory.mktemp("terms") / "terms.tsv"
    glossary.write_text("gizmo\tDingsbums\n")
    with serving(model_folder, backward, "--glossary", glossary) as (url, _):
        yield url


@pytest.fixture(scope="module")
def sources(demo_corpus):
    return first_valid_lines(demo_corpus, "en")


def translated(url, q, **fields):
    answer = requests.post(
        f"{url}/translate", json={"q": q, "source": "en", "target": "de"} | fields
    )
    return answer.json()["translatedText"]


def test_a_real_client_gets_each_direction(url, model_folder, backward, sources):
    client = LibreTranslateAPI(url)
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": ["en"]},
    ]
    assert [client.translate(sources[0], "en", "de")] == Translator(model_folder).translate(
        sources[:1]
    )
    assert [client.translate("Ein Hund.", "auto", "en")] == Translator(backward).translate(
        ["Ein Hund."]
    )
    with pytest.raises(HTTPError, match="400"):
        client.translate("A dog.", "en", "fr")


def test_the_glossary_serves_both_directions(url):
    assert "Dingsbums" in translated(url, "The man sees a gizmo.")
    assert "gizmo" in translated(url, "Ein Dingsbums.", source="de", target="en").lower()


def test_html_comes_back_as_the_command_gives_it(url, model_folder, sources):
    page = f'<p title="a">{sources[0]}<p><b>{sources[1]}</b> <code>a b</code>'
    expected = wmt17("translate", model_folder, "--input-format", "html", stdin=page).stdout
    assert translated(url, page, format="html") == expected != page


def test_requests_that_arrive_together_get_the_answers_that_they_would_alone(url, sources):
    alone = [translated(url, line) for line in sources]
    with ThreadPoolExecutor(32) as clients:
        assert list(clients.map(lambda line: translated(url, line), sources)) == alone
    assert translated(url, sources) == alone


def test_sigterm_finishes_what_is_under_way_and_no_text_is_logged(model_folder, sources, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    with serving(model_folder, "--api-key-file", tmp_path / "key") as (url, process):
        assert LibreTranslateAPI(url, "secret").translate(sources[0], "en", "de")
        assert requests.post(f"{url}/translate?q=private", data={"q": "private"}).status_code == 403
        body = json.dumps({"q": sources, "source": "en", "target": "de", "api_key": "secret"})
        head = f"POST /translate HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n"
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client:
            client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in client.recv(100)  # so the request is under way
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
            client.sendall(body.encode())
            answer = client.makefile("rb").read()
        assert len(json.loads(answer.partition(b"\r\n\r\n")[2])["translatedText"]) == len(sources)
        assert (process.wait(30), process.stderr.read()) == (0, "")


def test_a_server_that_cannot_be_safe_or_clear_does_not_start(model_folder, tmp_path):
    (tmp_path / "key").write_text("\n")
    twin = shutil.copytree(model_folder, tmp_path / "twin")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["--host", "0.0.0.0"], "Give --api-key-file"),
            (["--api-key-file", tmp_path / "key"], "must hold one key"),
            ([twin], "Two models have one direction"),
            (["--port", taken.getsockname()[1]], "Change --host or --port"),
        ]:
            result = wmt17("serve", model_folder, *arguments)
            assert result.exit_code == 1
            assert message in result.stderr
