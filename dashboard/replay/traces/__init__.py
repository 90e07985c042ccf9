"""Reads a trace: a CSV file with a row for each job, as a program or a spreadsheet saved it."""
