"""Scoring translations, and testing whether a difference is significant.

`scorer.py` gives sacreBLEU's BLEU and chrF, and the tokenised multi-bleu that the paper reports.
`significance.py` compares two translations of one test set by the paired bootstrap.
"""
