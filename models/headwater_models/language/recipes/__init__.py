"""Training and evaluating n-gram, LSTM and transformer language models."""
