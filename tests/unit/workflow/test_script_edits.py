"""Which changes to the phase scripts rerun a stage, and which do not."""

import re
import shutil

import pytest
from recipe_runs import changed
from support import wmt17, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow import processes
from wmt17_plugin.workflow import scripts as module
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import SCRIPTS, commands_of, release, released_commands

FLAG = ('--max-epoch "$epochs"', '--max-epoch "$epochs" --momentum 0.5')


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    folder = shutil.copytree(SCRIPTS / "phases", tmp_path / "scripts" / "phases")
    monkeypatch.setattr(module, "PHASES", folder)
    return folder


@pytest.fixture
def replan(plan, scripts):
    """Each call plans as the next run in one work folder would."""

    def again(*overrides, forced=()):
        made = plan(*overrides, forced=forced)
        made.setup.revisions.save()
        return made

    return again


def edit(script, old, new):
    assert old in script.read_text()
    script.write_text(script.read_text().replace(old, new))


def with_all_that_needs_them(made, *scripts):
    return {s.name for s in made.stages if any(e.script in scripts for e in (s, *s.all_needs))}


def test_the_scripts_are_the_released_ones():
    folder = SCRIPTS / "phases"
    commands = {script.name: commands_of(script) for script in folder.glob("*.sh")}
    cure = "If this change is for our users, run scripts/dev/release-scripts.sh."
    assert commands == released_commands(), cure


def test_an_edit_reruns_its_stages_and_those_after_until_it_is_undone(replan, scripts):
    before = replan()
    edit(scripts / "synthetic.sh", *FLAG)
    assert changed(before, replan()) == with_all_that_needs_them(before, "synthetic")
    edit(scripts / "synthetic.sh", *reversed(FLAG))
    assert changed(before, replan()) == set()


def test_a_sourced_file_counts_for_the_scripts_that_source_it(replan, scripts):
    before = replan()
    edit(scripts / "training.sh", "--sentence-avg", "")
    assert changed(before, replan()) == with_all_that_needs_them(before, "parallel")
    edit(scripts / "common.sh", "--unkpen 1000", "--unkpen 1")
    assert changed(before, replan()) == set(before.by_name)


@pytest.mark.parametrize(
    "line",
    [
        'source "$(dirname "$0")/mine.sh"',
        '. "$(dirname "${BASH_SOURCE[0]}")"/mine.sh',
        "source $(dirname $0)/mine.sh",
        'if true; then source "${0%/*}/mine.sh"; fi',
        'here=$(dirname "$0"); source "$here/mine.sh"',
        'source "$(dirname "$(readlink -f "$0")")/mi$direction.sh" || exit',
        "source `dirname $0`/mine.sh",
        "source ../scripts/phases/mine.sh",
        "[[ -f ~/mine.sh ]] && source ~/mine.sh",
        '  source "$HOME/mine.sh" # my flags',
    ],
)
def test_a_file_of_the_users_own_counts_too(replan, scripts, monkeypatch, line):
    (scripts.parents[1] / "work").mkdir()
    monkeypatch.setenv("HOME", str(scripts))
    write_lines(scripts / "mine.sh", ["lr=1", 'source "$(dirname "$0")/mine.sh"'])
    edit(scripts / "specialise.sh", "pairs=()\n", f"pairs=()\n{line}\n")
    before = replan()
    edit(scripts / "mine.sh", "lr=1", "lr=2")
    assert changed(before, replan()) == with_all_that_needs_them(before, "specialise")


@pytest.mark.parametrize(
    "line",
    [
        'for hook in "$(dirname "$0")"/mine/*.sh; do source "$hook"; done',
        'source "$(dirname "$0")/mine/common.sh"',
    ],
)
def test_a_sourced_file_in_a_folder_is_not_taken_for_ours_of_that_name(replan, scripts, line):
    write_lines(scripts / "mine" / "common.sh", ["lr=1"])
    edit(scripts / "specialise.sh", "pairs=()\n", f"pairs=()\n{line}\n")
    before = replan()
    edit(scripts / "mine" / "common.sh", "lr=1", "lr=2")
    assert changed(before, replan()) == with_all_that_needs_them(before, "specialise")


def test_comments_and_layout_rerun_nothing(replan, scripts):
    before = replan()
    for script in scripts.glob("*.sh"):
        text = re.sub(r"^ *#.*", '# it\'s "new"', script.read_text(), flags=re.M)
        script.write_text(text.replace(" \\\n", " ").replace("\n", "  # don't\n\n\t"))
    edit(scripts / "parallel.sh", "training on P", "now on $direction")
    (scripts / ".#parallel.sh").symlink_to("an editor's lock")
    assert changed(before, replan()) == set()


@pytest.mark.parametrize(
    "line",
    [
        "echo 'a # X'",
        'echo "a # X"',
        'echo "$(tr "a # b" X)"',
        'echo "a\n# X"',
        "echo ${#X[@]} $((10#1))",
        "echo ${a/ # X}",
        "echo a\\ #X",
        "cat <<'END'\n# X\nEND",
        "cat <<<a X",
    ],
)
def test_a_number_sign_that_begins_no_comment_hides_no_edit(tmp_path, line):
    first, second = (write_lines(tmp_path / n, [line.replace("X", n), "# more"]) for n in "yz")
    assert commands_of(first) != commands_of(second)
    assert "more" not in str(commands_of(first))


def test_moving_a_line_is_an_edit(replan, scripts):
    edit(scripts / "parallel.sh", 'say "training', 'lr=2\nsay "training')
    before = replan()
    edit(scripts / "parallel.sh", "lr=2\n", "")
    edit(scripts / "parallel.sh", 'say "writing', 'lr=2\nsay "writing')
    assert "parallel.de-en" in changed(before, replan())


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_upgrade_reruns_nothing_even_where_it_is_merged_with_an_edit(replan, scripts, is_edited):
    unedited = replan()
    if is_edited:
        edit(scripts / "parallel.sh", *FLAG)
    before = replan()
    if is_edited:
        edit(scripts / "parallel.sh", *reversed(FLAG))
    edit(scripts / "parallel.sh", "--data P", "--data P --new-flag")
    edit(scripts / "parallel.sh", "--lr-scheduler", "--another --lr-scheduler")
    edit(scripts / "common.sh", "--unkpen 1000", "--unkpen 2000")
    release()
    if is_edited:
        edit(scripts / "parallel.sh", *FLAG)
    assert changed(before, replan()) == set()
    if is_edited:
        edit(scripts / "parallel.sh", *reversed(FLAG))
        assert changed(unedited, replan()) == set()


def test_a_script_that_is_edited_in_mid_run_is_not_started(scripts, tmp_path):
    edit(scripts / "training.sh", "--sentence-avg", "")
    assert processes.start_script(tmp_path, "score.de-en.parallel", {}).wait() == 2  # no settings
    with pytest.raises(UserError, match=r"training\.sh changed after this run began"):
        processes.start_script(tmp_path, "parallel.de-en", {})


def test_an_edit_to_scoring_translates_the_epochs_again(replan, scripts):
    before = replan().by_name["score.de-en.parallel"].caches
    assert replan(forced=["score.de-en.parallel"]).by_name["score.de-en.parallel"].caches == before
    edit(scripts / "score.sh", '"${search_flags[@]}"', '"${search_flags[@]}" --min-len 5')
    assert replan().by_name["score.de-en.parallel"].caches != before


def test_a_forced_stage_runs_once_more_and_so_does_what_a_later_config_adds(replan):
    before, polishing = replan(), replan("polish.epochs=1")
    forced = replan(forced=["shards.de-en"])
    assert changed(before, forced) == {
        name for name in with_all_that_needs_them(before, "shards") if "de-en" in name
    }
    assert changed(forced, replan()) == set()
    assert "polish.de-en" in changed(polishing, replan("polish.epochs=1"))


def test_stages_are_named_one_by_one_by_their_script_or_as_for_until(plan):
    def forced(name, until="specialise"):
        made = plan("training.seeds=2", forced=[name], until=until)
        return {stage.name for stage in made.stages if "--from" in stage.revision}

    assert forced("parallel.de-en") == {"parallel.de-en"}
    assert len(forced("shards")) == len(forced("score", "parallel")) == 4
    assert {"shards.de-en", "synthetic.en-de"} <= forced("synthetic")
    with pytest.raises(UserError, match=r"shards is no stage up to --until parallel.*of prepare, "):
        forced("shards", "parallel")


def test_a_dry_run_says_why_and_forces_nothing(plan, data, scripts, tmp_path):
    Records(tmp_path / "work").begin(plan().by_name["parallel.en-de"])
    command = ["run", "demo", "--data", data, "--work", tmp_path / "work", "--dry-run"]
    assert "as --from names it" in wmt17(*command, "--from", "parallel").stdout
    assert "parallel.en-de (will go on, as it is unfinished)" in wmt17(*command).stdout
    edit(scripts / "parallel.sh", *FLAG)
    assert "as parallel.sh changed" in wmt17(*command).stdout


def test_moving_a_word_between_two_places_that_look_alike_is_an_edit(replan, scripts):
    script, place = scripts / "prepare.sh", '--languages "$first" "$second"'
    start, middle, end = script.read_text().split(place)
    script.write_text(f"{start}{place} --noise{middle}{place}{end}")
    before = replan()
    script.write_text(f"{start}{place}{middle}{place} --noise{end}")
    assert "prepare" in changed(before, replan())
