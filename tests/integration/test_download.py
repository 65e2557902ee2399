"""One download, from a loopback server that cuts connections and fails."""

import hashlib
import json
import random

import pytest

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.datasets.download import download

CONTENT, OTHER = (random.Random(seed).randbytes(1 << 20) for seed in (1, 2))
QUARTER = len(CONTENT) // 4


@pytest.fixture
def fetch(server, tmp_path):
    server.files["big.gz"] = CONTENT

    def run(*faults, **options):
        server.faults[:], server.requests[:] = faults, []
        download(f"{server.url}/big.gz", tmp_path / "big.gz", **options)
        return (tmp_path / "big.gz").read_bytes()

    return run


def starts(server):
    return [start for _, start in server.requests]


def test_cuts_and_errors_cost_no_byte_twice_and_progress_renews_the_retries(fetch, server):
    assert fetch(503, "hang up", "cut", 429, "cut", 500, "cut") == CONTENT
    assert starts(server) == [QUARTER * n for n in (0, 0, 0, 1, 1, 2, 2, 3)]


def test_a_rerun_goes_on_where_a_failed_one_stopped(fetch, server, tmp_path):
    with pytest.raises(UserError, match=r"big.gz: the server answered 503.*\nRun again"):
        fetch("cut", 503, 503)
    assert not (tmp_path / "big.gz").exists()
    assert fetch() == CONTENT
    assert starts(server) == [QUARTER]


def test_a_range_that_comes_in_parts_is_fetched_to_its_end(fetch, server):
    server.most_bytes = QUARTER // 2
    assert fetch("cut") == CONTENT
    assert starts(server) == [0, *range(QUARTER, len(CONTENT), QUARTER // 2)]


def test_a_range_of_a_file_of_unknown_size_is_not_taken_for_its_end(fetch, server):
    server.most_bytes, server.tells_size = QUARTER // 2, False
    assert fetch("cut") == CONTENT
    assert starts(server) == [0, QUARTER, 0]


def test_a_files_start_that_comes_in_parts_is_fetched_whole(fetch, server):
    server.most_bytes = 1000
    assert fetch("cut", first_bytes=QUARTER + 2500) == CONTENT[: QUARTER + 2500]


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_is_not_retried(fetch, server, status):
    with pytest.raises(UserError, match=str(status)):
        fetch(status)
    assert len(server.requests) == 1


def test_a_server_that_cannot_resume_gives_the_whole_file(fetch, server):
    server.resumes = False
    with pytest.raises(UserError, match="the connection was cut"):
        fetch(*["cut"] * 9)
    assert fetch("cut") == CONTENT


def test_a_file_that_changes_in_mid_download_is_not_spliced(fetch, server):
    with pytest.raises(UserError):
        fetch("cut", 404)
    server.files["big.gz"] = OTHER
    assert fetch() == OTHER


@pytest.mark.parametrize("left", [CONTENT, CONTENT + b"more"], ids=["whole", "too long"])
def test_what_a_kill_left_just_before_the_rename_is_finished(fetch, tmp_path, left):
    (tmp_path / "big.gz.part").write_bytes(left)
    assert fetch() == CONTENT


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_published_checksum_is_checked(fetch, tmp_path, algorithm):
    right, wrong = (
        f"{algorithm}:{hashlib.new(algorithm, x).hexdigest()}" for x in (CONTENT, OTHER)
    )
    with pytest.raises(UserError, match=f"its checksum is {right}, not {wrong}"):
        fetch(checksum=wrong)
    assert not (tmp_path / "big.gz").exists()
    assert fetch(checksum=right) == CONTENT


def test_without_a_published_checksum_the_first_is_recorded(fetch, server, tmp_path):
    fetch()
    record = json.loads((tmp_path / "big.gz.json").read_text())
    assert record["checksum"] == f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    (tmp_path / "big.gz").unlink()
    server.files["big.gz"] = OTHER
    with pytest.raises(UserError, match=r"really changed, delete .*big\.gz\.json"):
        fetch()


def test_a_files_start_can_be_fetched_alone(fetch):
    assert fetch("cut", first_bytes=QUARTER + 9) == CONTENT[: QUARTER + 9]
