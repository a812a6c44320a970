"""A SpeechLLM's own decoder layers over a static cache, with only the rows that the policy reads rebuilt."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from simulst.decoding.kv_cache import Feed, Layout, QueryLog, StaticCache
from simulst.models.heads import Heads

PACKED_ATTENTION = "simulst_packed"


class ChatContinuation:
    """The text decoder for several streams. A feed from position 0 holds its audio's placeholders."""

    def __init__(
        self, network: Any, audios: Sequence[Tensor], audio_start: int, firsts: Sequence[int], logged: int
    ) -> None:
        """Attention rows can be rebuilt for `logged` positions from each stream's first on."""
        self._network, self._decoder = network, network.get_decoder()
        self._audios, self._audio_start, self._firsts = audios, audio_start, firsts
        config, like = self._decoder.config, audios[0]
        layers, d = config.num_hidden_layers, self._decoder.layers[0].self_attn.head_dim
        capacity = max(firsts) + logged
        self._cache = StaticCache.empty(like, layers, len(audios), config.num_key_value_heads, capacity, d)
        self._log = QueryLog.empty(like, firsts, layers, logged, config.num_attention_heads, d)

    def feed(self, feeds: Sequence[Feed]) -> Tensor:
        layout = Layout.of(feeds, self._cache)
        embeddings = self._decoder.embed_tokens(layout.tokens)
        for feed, part in zip(feeds, embeddings.split([len(feed.tokens) for feed in feeds]), strict=True):
            if feed.start == 0:
                part[self._audio_start :][: len(self._audios[feed.row])] = self._audios[feed.row]
        rotation = self._decoder.rotary_emb(embeddings, layout.positions[None])
        return decoder_pass(self._network, embeddings, rotation, layout, self._cache, self._log)

    def rows(self, row: int, count: int, heads: Heads) -> Tensor:
        """[count, audio tokens], averaged over the chosen heads."""
        audio = slice(self._audio_start, self._audio_start + len(self._audios[row]))
        sums = [
            self._weights(layer, row, count)[chosen, :, audio].sum(dim=0) for layer, chosen in heads.items()
        ]
        return torch.stack(sums).sum(dim=0) / sum(map(len, heads.values()))

    def _weights(self, layer: int, row: int, count: int) -> Tensor:
        first, queries = self._firsts[row], self._log.read(layer, row, range(count))
        keys = self._cache.keys[layer, row, :, : first + count].float()
        # Query head h reads key head h // group, so a group's queries are stacked against one key head.
        stacked = queries.reshape(len(keys), -1, keys.shape[2]) / math.sqrt(keys.shape[2])
        scores = (stacked @ keys.mT).view(len(queries), count, -1)
        future = torch.ones_like(scores[0], dtype=torch.bool).triu(first + 1)
        return scores.masked_fill(future, -torch.inf).softmax(dim=-1)


def decoder_pass(
    network: Any,
    embeddings: Tensor,
    rotation: tuple[Tensor, Tensor],
    layout: Layout,
    cache: StaticCache,
    log: QueryLog,
) -> Tensor:
    """Logits for the layout's answers. To the layers, the packed tokens are one sequence."""
    decoder, x = network.get_decoder(), embeddings[None]
    for layer in decoder.layers:
        x = layer(x, position_embeddings=rotation, packing=(layout, cache, log))
    return network.lm_head(decoder.norm(x[0, layout.answers]))


def _attend(
    module: Any, *heads_and_mask: Tensor, packing: tuple[Layout, StaticCache, QueryLog], **_: Any
) -> tuple[Tensor, None]:
    """Takes the place of the layers' attention: queries, keys and values come after RoPE."""
    layout, cache, log = packing
    queries, keys, values = (part[0].transpose(0, 1) for part in heads_and_mask[:3])
    log.record(module.layer_idx, layout, queries)
    return cache.attend(module.layer_idx, layout, queries, keys, values)[None], None


AttentionInterface.register(PACKED_ATTENTION, _attend)
