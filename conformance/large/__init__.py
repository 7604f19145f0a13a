"""Cases too large for the oracle: a small one that it judges, the pool, stretched along some of its dimensions."""
