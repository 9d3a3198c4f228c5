-- Resets or removes ads. Needs tally.lua, measures.lua and retract.lua, and from store/scripts.py the list PER_AD_KEYS.

-- The fields that an ad has in each kind of hash. The names are those of `AdField` in store/keys.py.
local function fields_by_kind(id, reference, measures)
  local of_measures = {}
  for i, name in ipairs(measures) do of_measures[i] = name .. ':' .. id end
  local cells, listed = {NO_COMBINATION .. id}, redis.call('HGET', AD_CELLS, id) or ''
  for at = 1, #listed, REFERENCE_DIGITS do cells[#cells + 1] = listed:sub(at, at + REFERENCE_DIGITS - 1) .. id end
  return {ID = {id}, MEASURE_AND_ID = of_measures, REFERENCE = {reference}, CELL = cells}
end

-- The ads' references follow the header. With `keep`, an ad stays with its campaign and no counts.
-- With `idle_before`, an ad that has had an event since then is spared.
local function erase_ads(step, packed, at)
  local measures = measure_names()
  for i, record in ipairs(redis.call('HMGET', ADS, unpack(step.ids))) do
    local reference
    reference, at = struct.unpack('c8', packed, at)
    local impressions, clicks, _, last = struct.unpack(RECORD, record or string.rep('\0', RECORD_BYTES))
    if record and (not step.idle_before or last < step.idle_before) then
      tally('impressions', -impressions)
      tally('clicks', -clicks)
      tally_retractions(step.ids[i], -1)
      local fields = fields_by_kind(step.ids[i], reference, measures)
      for _, hash in ipairs(PER_AD_KEYS) do
        local own = fields[hash.field]
        if #own > 0 and not (step.keep and hash.survives_reset) then redis.call('HDEL', hash.key, unpack(own)) end
      end
      if step.keep then
        redis.call('HSET', ADS, step.ids[i], string.rep('\0', RECORD_BYTES) .. record:sub(RECORD_BYTES + 1))
      end
    end
  end
end
