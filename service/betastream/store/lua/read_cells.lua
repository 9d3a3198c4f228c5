-- For the cells in ARGV: their records, and their entries in CELL_BUCKETS. Needs no other file.
return {redis.call('HMGET', CELLS, unpack(ARGV)), redis.call('HMGET', CELL_BUCKETS, unpack(ARGV))}
