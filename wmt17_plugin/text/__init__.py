"""From raw lines to subwords and back, without torch or fairseq.

    line → Moses' tokens, with joiners → parts of one case → compounds split → joint BPE

That is the paper's preprocessing, and it loses nothing: the subwords spell the line again. A *text
model* stores what was learnt for it, with a fairseq dictionary for each language. A text model may
instead wrap a user's SentencePiece model or subword-nmt codes.
"""
