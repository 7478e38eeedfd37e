"""The reviewer gate: one review of one candidate, at most one repair, then closure by checks."""
