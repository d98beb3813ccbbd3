"""Recurrent layers: the LSTMs, the RNNs and SVDF."""
