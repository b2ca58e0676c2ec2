"""Every way in which a simulated service can fail."""

from . import by_commit, without_commit

MECHANISMS = {mechanism.name: mechanism for mechanism in (*by_commit.ALL, *without_commit.ALL)}
