"""How jobs run: records, replays, the cache, local processes and the cluster."""
