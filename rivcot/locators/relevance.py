"""How much each line of a page bears on a question: by the words that they share, and by their meaning."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

logger = logging.getLogger(__name__)
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
Scores = NDArray[np.float64]
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, in which each pair of characters counts as a word
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W\d_{_UNSPACED}]+|\d+)")
_ACCENT = re.compile("[\u0300-\u036f]")
# In other languages, such words are only as weak as they are common on the page.
COMMON = frozenset(
    """a an and are as at be by did do does for from has have here how i in is it its me my of on or that the there
    this to was were what when where which who with you""".split()  # noqa: SIM905 (a list would take forty lines)
)
_STEM = 5  # pieces: so long a part of a compound word counts, however long the rest
_BATCH, _TOKENS = 32, 48
_KEPT = 20_000  # embeddings, for the next questions about the same pages
embeddings: dict[str, torch.Tensor] = {}


def plain(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold())))


def words(text: str) -> list[str]:
    """Without case or accents.

    >>> words("Payé: 26.60 合计金额")
    ['paye', '26', '60', '合计', '计金', '金额']
    """
    return [pair or word for pair, word in _WORD.findall(plain(text))]


def _pieces(word: str) -> set[str]:
    """Three characters at a time, so that an inflected, misread or run-together word still matches in part."""
    spaced = f" {word} "
    return {spaced[start : start + 3] for start in range(len(word))}


def shared_words(question: str, lines: Sequence[str]) -> Scores:
    """About 1 for each word of the question that this line alone has. A line with little else in it scores higher."""
    asked = [_pieces(word) for word in dict.fromkeys(words(question)) if word not in COMMON]
    if not asked:
        return np.zeros(len(lines))
    printed = [set[str]().union(*map(_pieces, words(line))) for line in lines]
    shared = np.array([[len(word & line) for word in asked] for line in printed])
    shares = shared / [len(word) for word in asked]
    matches = np.where((shares >= 0.5) | (shared >= _STEM), shares**2, 0)
    rarity = np.log1p(len(lines) / (1 + matches.sum(0))) / np.log1p(len(lines) / 2)
    wanted = set[str]().union(*asked)
    exactness = np.array([len(line & wanted) / max(len(line), 1) for line in printed])
    scores: Scores = matches @ rarity * (1 + exactness) / 2
    return scores


@cache
def _sentence_model() -> tuple[PreTrainedTokenizerBase, PreTrainedModel] | None:
    try:
        return AutoTokenizer.from_pretrained(SENTENCE_MODEL), AutoModel.from_pretrained(SENTENCE_MODEL)
    except OSError:
        logger.warning("%s cannot be downloaded, so lines of text are matched by their words alone.", SENTENCE_MODEL)
        return None


@torch.inference_mode()
def shared_meaning(question: str, lines: Sequence[str]) -> Scores:
    """The cosine between the question's sentence embedding and each line's."""
    if not (loaded := _sentence_model()):
        return np.zeros(len(lines))
    (tokenizer, model), texts = loaded, [question, *lines]
    embedded = {text: kept for text in texts if (kept := embeddings.get(text)) is not None}
    texts = sorted({*texts} - embedded.keys(), key=lambda text: (len(text), text))  # so that a batch has little padding
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt")
        states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        embedded.update(zip(batch, torch.nn.functional.normalize(states.sum(1)), strict=True))
    if len(embeddings) > _KEPT:
        embeddings.clear()
    embeddings.update(embedded)
    return (torch.stack([embedded[line] for line in lines]) @ embedded[question]).double().numpy()
