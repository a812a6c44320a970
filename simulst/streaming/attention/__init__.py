"""The attention policy: DOA on self-attention, StreamAtt on cross-attention."""
