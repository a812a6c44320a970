"""The SpeechLLMs: chat models that read audio tokens by self-attention."""
