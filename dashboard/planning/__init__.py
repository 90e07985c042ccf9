"""Plans and advice: replays of a period under changes, compared with its replay under none. It is all pure."""
