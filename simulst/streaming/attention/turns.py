"""A model may skip one speaker's turn, or leave it untranslated. Heard alone, the turn is translated."""

from dataclasses import replace

import numpy as np

from simulst.samples import to_samples
from simulst.streaming.attention import cut
from simulst.streaming.attention.alignment import Alignment
from simulst.streaming.attention.window import AudioWindow
from simulst.streaming.english import is_foreign, shows_english
from simulst.streaming.request import DecodeRequest

_SKIPPED_SPEECH = to_samples(2.5)
_FIRST_WORDS = to_samples(1.5)


def stop_at_untranslated(alignment: Alignment, request: DecodeRequest, window: AudioWindow) -> Alignment:
    """End the hypothesis before a later sentence that is not English."""
    for start, end in alignment.sentences[1:]:
        text = alignment.text(start, end)
        if end > alignment.n_prefix and is_foreign(text):
            return alignment.ending_at(start)
        may_go_on = end == len(alignment.tokens) and not (request.is_final or window.closing_pause)
        if may_go_on and start >= alignment.n_prefix and not shows_english(text):
            return replace(alignment.without(start, end), ended=False)  # too early to tell
    return alignment


def stop_at_skipped_speech(alignment: Alignment, _request: DecodeRequest, window: AudioWindow) -> Alignment:
    """End the hypothesis before a later sentence that follows speech which no word attends to."""
    for start, _ in alignment.sentences[1:]:
        if start >= alignment.n_prefix:
            before = int(alignment.spoken_ends(0, start).max(initial=window.last_word))
            if window.speech_between(before, _onset(alignment, start)) > _SKIPPED_SPEECH:
                return alignment.ending_at(start)
    return alignment


def missed_first_turn(alignment: Alignment, window: AudioWindow, into_english: bool) -> int:
    """The pause after a turn that opens the window and that the hypothesis has missed, or else 0."""
    onset, sentences = _onset(alignment, 0), alignment.sentences
    is_skipped = window.speech_between(0, onset) > _SKIPPED_SPEECH
    if not is_skipped or window.is_less_clear(0, onset, than=window.clarity(onset, len(window))):
        is_untranslated = into_english and len(sentences) > 1 and is_foreign(alignment.text(*sentences[0]))
        onset = _onset(alignment, sentences[1][0]) if is_untranslated else 0
    return cut.quietest(window.audio, onset - _FIRST_WORDS, onset) if onset > _FIRST_WORDS else 0


def _onset(alignment: Alignment, start: int) -> int:
    """Where the text from that token on is spoken, or 0. Its first token attends to what it skips, too."""
    positions = np.sort(alignment.spoken_positions(start))
    return int(positions[1]) if len(positions) > 1 else 0
