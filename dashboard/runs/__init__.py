"""Background runs: questions that take too long for a request. Each kind of question supplies a pure function."""
