"""Input vectors: a lowercased word's embedding, joined by its case's."""

import torch
from torch import Tensor, nn

from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.text.case import Case, FactoredVocabulary


class FactoredEmbedding(nn.Module):
    word_of: Tensor
    case_of: Tensor

    def __init__(self, options: ModelOptions, vocabulary: FactoredVocabulary) -> None:
        super().__init__()
        self.register_buffer("word_of", torch.tensor(vocabulary.words), persistent=False)
        self.register_buffer("case_of", torch.tensor(vocabulary.cases), persistent=False)
        self.words = nn.Embedding(max(vocabulary.words) + 1, options.embed_dim)
        self.cases = nn.Embedding(len(Case), options.case_embed_dim)
        self.embedding_dim = options.embed_dim + options.case_embed_dim

    def forward(self, tokens: Tensor) -> Tensor:
        """Dictionary ids [...] -> vectors [..., embedding_dim]."""
        return torch.cat([self.words(self.word_of[tokens]), self.cases(self.case_of[tokens])], -1)
