"""Measuring how well the scores detect wrong answers, on files of labelled answers."""
