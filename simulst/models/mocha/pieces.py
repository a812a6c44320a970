"""SentencePiece, with the space at the end of a word: a word is known to be whole one token sooner."""

import io
from collections.abc import Iterable, Sequence

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

BLANK, UNKNOWN, END = 0, 1, 2
"""CTC's blank also pads; the end of one sentence also starts the next."""
_SPACE = "▁"


class Pieces:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = SentencePieceProcessor(model_proto=model)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> "Pieces":
        """Every character, and merges up to `size` pieces or as many as the texts allow."""
        model = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=filter(None, texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, len({character for text in texts for character in text}) + END + 2),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            treat_whitespace_as_suffix=True,
            pad_id=BLANK,
            unk_id=UNKNOWN,
            eos_id=END,
            bos_id=-1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return len(self._processor)

    def sentence(self, text: str) -> list[int]:
        return [*self._processor.encode(text), END]

    def ends_word(self, token: int) -> bool:
        return self._processor.id_to_piece(token).endswith(_SPACE)

    def token_bytes(self, tokens: Iterable[int]) -> list[bytes]:
        """The bytes of each token, with the spaces moved to the front of the words."""
        pieces, space = [], ""
        for token in tokens:
            name = "" if token == END else self._processor.id_to_piece(token)
            pieces.append((space + name.rstrip(_SPACE)).encode())
            space = " " if token == END or name.endswith(_SPACE) else ""
        return pieces
