"""A user's own segmenters, learnt and applied by their own tools and fairseq's wrappers of them."""

import io
from collections import Counter
from contextlib import redirect_stderr
from types import SimpleNamespace

from support import write_lines

import wmt17_plugin


def learn_sentencepiece(folder, lines, size=200, **options):
    from sentencepiece import SentencePieceTrainer

    folder.mkdir(exist_ok=True)
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=str(folder / "spm"),
        vocab_size=size,
        **{"character_coverage": 1.0, "num_threads": 1, "minloglevel": 2} | options,
    )
    return folder / "spm.model"


def learn_codes(folder, tokenised_lines, merges=150):
    from subword_nmt.learn_bpe import learn_bpe

    codes = io.StringIO()
    with redirect_stderr(io.StringIO()):
        learn_bpe(tokenised_lines, codes, merges)
    return write_lines(folder / "codes", codes.getvalue().splitlines())


def fairseqs_sentencepiece(model):
    wmt17_plugin.register()
    from fairseq.data.encoders.sentencepiece_bpe import SentencepieceBPE, SentencepieceConfig

    return SentencepieceBPE(SentencepieceConfig(sentencepiece_model=str(model)))


def fairseqs_subword_nmt(codes):
    wmt17_plugin.register()
    from fairseq.data.encoders.subword_nmt_bpe import SubwordNMTBPE

    return SubwordNMTBPE(SimpleNamespace(bpe_codes=str(codes), bpe_separator="@@"))


def fairseqs_moses(source, target, **options):
    wmt17_plugin.register()
    from fairseq.data.encoders.moses_tokenizer import MosesTokenizer, MosesTokenizerConfig

    config = MosesTokenizerConfig(source_lang=source, target_lang=target, **options)
    return MosesTokenizer(config)


def subword_counts(encoded_lines):
    return dict(Counter(subword for line in encoded_lines for subword in line.split()))
