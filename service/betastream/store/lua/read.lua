-- For the ads in ARGV: their records, their entries in BUCKETS, the learned priors of each ad and of its campaign,
-- the default prior with the drift, their lists of cells, and their entries in RETRACTED. Needs no other file.
local records = redis.call('HMGET', ADS, unpack(ARGV))
local own, campaigns, as_cells = {}, {}, {}
for i, id in ipairs(ARGV) do
  own[i] = 'ad:' .. id
  as_cells[i] = NO_COMBINATION .. id
  campaigns[i] = 'campaign:' .. (records[i] and records[i]:sub(RECORD_BYTES + 1) or '')
end
return {
  records,
  redis.call('HMGET', BUCKETS, unpack(ARGV)),
  redis.call('HMGET', LEARNED, unpack(own)),
  redis.call('HMGET', LEARNED, unpack(campaigns)),
  redis.call('HMGET', LEARNED, 'default', 'drift'),
  redis.call('HMGET', AD_CELLS, unpack(ARGV)),
  redis.call('HMGET', RETRACTED, unpack(as_cells)),
}
