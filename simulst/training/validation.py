"""Score a model on the dev set as it will be used: by hard, online decoding."""

import numpy as np
import sacrebleu
import torch

from simulst.models.mocha.adapter import Mocha
from simulst.models.mocha.features import Mels
from simulst.models.mocha.pieces import END
from simulst.models.mocha.policy import TRAILING_SILENCE_S
from simulst.models.mocha.search import Emission, Search
from simulst.streaming.text import to_text
from simulst.training.augment import LONGEST_PAUSE_S, silence
from simulst.training.corpus import Corpus


def dev_scores(model: Mocha, dev: Corpus, count: int) -> dict[str, float]:
    chosen = np.unique(np.linspace(0, len(dev.segments) - 1, count).astype(int))
    references = [dev.segments[index].target for index in chosen]
    decoded = (_emissions(model, _frames(model, dev.mels(index))) for index in chosen)
    texts = [
        to_text(model.pieces.token_bytes(token for token, _ in emissions)).strip() for emissions in decoded
    ]
    return {
        "dev_chrf": sacrebleu.corpus_chrf(texts, [references]).score,
        "dev_bleu": sacrebleu.corpus_bleu(texts, [references], force=True).score,
    }


@torch.inference_mode()
def example_alignment(model: Mocha, dev: Corpus) -> tuple[list[str], np.ndarray, list[int]]:
    """For the first segment: the tokens of hard decoding, their expected alignment, and their hard stops."""
    frames = _frames(model, dev.mels(0))
    tokens, stops = zip(*_emissions(model, frames) or [Emission(END, 0)], strict=True)
    lengths, targets = (torch.tensor([each], device=frames.device) for each in (frames.shape[1], tokens))
    _, log_alpha = model.network.teacher_forced(frames, lengths, targets)
    names = [to_text([piece]).strip() or "(end)" for piece in model.pieces.token_bytes(tokens)]
    return names, log_alpha[0].exp().cpu().numpy(), list(stops)


@torch.inference_mode()
def _frames(model: Mocha, mels: Mels) -> torch.Tensor:
    shape = model.config.model
    passage = np.concatenate(
        [silence(LONGEST_PAUSE_S / 2, shape.mels), mels, silence(TRAILING_SILENCE_S, shape.mels)]
    )
    whole = torch.from_numpy(passage[None, : len(passage) // shape.stack * shape.stack])
    return model.network.encoder(whole.to(model.network.device)).frames


@torch.inference_mode()
def _emissions(model: Mocha, frames: torch.Tensor) -> list[Emission]:
    search = Search(model.network)
    search.extend(frames)
    return list(search.emissions(final=True))
