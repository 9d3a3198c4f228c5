-- For the cells in ARGV: their records, and their entries in CELL_BUCKETS and RETRACTED. Needs no other file.
return {
  redis.call('HMGET', CELLS, unpack(ARGV)),
  redis.call('HMGET', CELL_BUCKETS, unpack(ARGV)),
  redis.call('EXISTS', RETRACTED) == 1 and redis.call('HMGET', RETRACTED, unpack(ARGV)) or {},
}
