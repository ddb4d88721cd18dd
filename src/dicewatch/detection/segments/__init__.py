"""Online Viterbi over a visit, and the segments that its path gives."""
