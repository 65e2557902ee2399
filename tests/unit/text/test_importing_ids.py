import pytest
import sentencepiece
from support import write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.model import import_text_model


def test_a_data_bin_of_sentencepiece_ids_is_refused(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["ein Hund rennt", "a dog runs 3 miles"]),
        model_prefix=str(tmp_path / "spm"),
        model_type="bpe",
        vocab_size=30,
    )
    for lang in ("de", "en"):
        write_lines(tmp_path / f"dict.{lang}.txt", [f"{n} 1" for n in range(3, 30)])
    with pytest.raises(UserError, match="--output_format=id"):
        import_text_model(["de", "en"], tmp_path, [tmp_path / "spm.model"], [], False)
