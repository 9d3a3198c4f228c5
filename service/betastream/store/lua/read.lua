-- For the ads in ARGV: their records, their own priors, their campaigns' priors; then the default prior.
local records = redis.call('HMGET', ADS, unpack(ARGV))
local own, campaigns = {}, {}
for i, id in ipairs(ARGV) do
  own[i] = 'ad:' .. id
  campaigns[i] = 'campaign:' .. (records[i] and records[i]:sub(RECORD_BYTES + 1) or '')
end
return {
  records,
  redis.call('HMGET', PRIORS, unpack(own)),
  redis.call('HMGET', PRIORS, unpack(campaigns)),
  redis.call('HGET', PRIORS, 'default'),
}
