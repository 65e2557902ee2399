"""An edit to a plain module shows in the commands, which say that they left the tuned path."""

from support import fairseq, installed, results_of

from wmt17_plugin.model.options import FALLBACK_NOTICE

WITHOUT_ATTENTION = """
from wmt17_plugin.fast import network
from wmt17_plugin.model import attention
stock = attention.GeneralAttention.forward
attention.GeneralAttention.forward = lambda self, hidden, memory: stock(
    self, hidden, memory._replace(values=0 * memory.values)
)
network._difference.cache_clear()  # a fork has the verdicts of earlier tests
network.warn_once.cache_clear()
"""


def test_translate_follows_the_edit(model_folder, demo_corpus):
    text = "".join((demo_corpus / "valid.en").read_text().splitlines(keepends=True)[:5])
    main = "from wmt17_plugin.cli.main import main; main()"
    stock, edited = (
        installed("python", "-c", edit + main, "translate", model_folder, input=text)
        for edit in ("", WITHOUT_ATTENTION)
    )
    assert edited.stdout != stock.stdout
    assert [each.stderr.count(FALLBACK_NOTICE) for each in (stock, edited)] == [0, 1]


def test_fairseq_generate_follows_the_edit(demo_bin, demo_model):
    command = ("generate", demo_bin, "--path", demo_model, "--gen-subset", "valid")
    stock = fairseq(*command).stdout
    edited = fairseq(*command, before=lambda: exec(WITHOUT_ATTENTION, {})).stdout
    assert results_of(edited) != results_of(stock)
    assert [each.count(FALLBACK_NOTICE) for each in (stock, edited)] == [0, 1]
