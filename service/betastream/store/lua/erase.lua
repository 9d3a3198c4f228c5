-- Resets or removes ads. With `idle_before`, an ad that has had an event since then is spared.
local function erase_ads(step, packed, at)
  local references, measures = packed:sub(at), {}
  for _, field in ipairs(redis.call('HKEYS', META)) do measures[#measures + 1] = field:match('^measure:(.*)') end
  for i, record in ipairs(redis.call('HMGET', ADS, unpack(step.ids))) do
    if record then
      local id, impressions, clicks, _, last = step.ids[i], struct.unpack(RECORD, record)
      if not step.idle_before or last < step.idle_before then
        tally('impressions', -impressions)
        tally('clicks', -clicks)
        for _, name in ipairs(measures) do redis.call('HDEL', MEASURES, name .. ':' .. id) end
        if step.keep then
          redis.call('HSET', ADS, id, string.rep('\0', RECORD_BYTES) .. record:sub(RECORD_BYTES + 1))
        else
          redis.call('HDEL', ADS, id)
          redis.call('HDEL', JOIN_ADS, references:sub(8 * i - 7, 8 * i))
        end
      end
    end
  end
end
