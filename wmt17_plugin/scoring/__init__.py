"""BLEU and chrF, by sacreBLEU. No torch, no fairseq."""
