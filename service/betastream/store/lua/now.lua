-- A script, so that in a cluster the answer comes from the node that holds this shard. Needs no other file.
return redis.call('TIME')
