-- Gives a shard the identity in ARGV, as field and value pairs, unless it has one. Needs no other file.
if redis.call('HEXISTS', META, 'id') == 0 then
  redis.call('HSET', META, unpack(ARGV))
end
