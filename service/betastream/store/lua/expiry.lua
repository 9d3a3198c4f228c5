-- When the join may forget an impression id. JOIN_DUE lists ids by the end of the time slot they were seen in,
-- many to a member, since a member for each would cost more than the sighting itself.

local DIGEST_BYTES, DIGESTS_PER_MEMBER = 12, 250

-- No event older than this takes part in the join.
local function read_horizon()
  return tonumber(redis.call('HGET', META, 'horizon') or 0)
end

-- A member starts with its number of ids, so the first in a slot is the emptiest.
local function schedule(slot_end, digests)
  local score = whole(slot_end)
  for first = 1, #digests, DIGESTS_PER_MEMBER do
    local last = math.min(first + DIGESTS_PER_MEMBER - 1, #digests)
    local count, packed = last - first + 1, table.concat(digests, '', first, last)
    local emptiest = count < DIGESTS_PER_MEMBER and redis.call('ZRANGEBYSCORE', JOIN_DUE, score, score, 'LIMIT', 0, 1)[1]
    if emptiest and emptiest:byte() + count <= DIGESTS_PER_MEMBER then
      redis.call('ZREM', JOIN_DUE, emptiest)
      count, packed = count + emptiest:byte(), emptiest:sub(2) .. packed
    end
    redis.call('ZADD', JOIN_DUE, 'GT', score, string.char(count) .. packed)
  end
end

local function forget_if_past(digests, cutoff, window)
  local past, seen = {}, {}
  for i, entry in ipairs(redis.call('HMGET', JOIN, unpack(digests))) do
    if entry and not seen[digests[i]] then
      seen[digests[i]] = true
      local lone = #entry == SIGHTING_BYTES and entry:byte() % 8 == 0
      local sightings, latest = not lone and read_sightings(entry), lone and struct.unpack(SPAN, entry) / 8 or 0
      if sightings then
        for _, each in ipairs(sightings) do latest = math.max(latest, each.to) end
      end
      -- Otherwise a later slot lists the id too.
      if latest < cutoff then
        past[#past + 1] = digests[i]
        if sightings then
          local _, orphans, repeats = match_clicks(sightings, window)
          tally('skipped:orphan', orphans)
          tally('skipped:duplicate', repeats)
        end
      end
    end
  end
  if #past > 0 then redis.call('HDEL', JOIN, unpack(past)) end
end

-- Forgets about `budget` ids that no event can reach any more.
local function expire(horizon, window, budget)
  local cutoff = horizon - window
  while budget > 0 do
    local member = redis.call('ZRANGEBYSCORE', JOIN_DUE, '-inf', whole(cutoff), 'LIMIT', 0, 1)[1]
    if not member then return end
    redis.call('ZREM', JOIN_DUE, member)
    local digests = {}
    for i = 1, member:byte() do digests[i] = member:sub((i - 1) * DIGEST_BYTES + 2, i * DIGEST_BYTES + 1) end
    forget_if_past(digests, cutoff, window)
    budget = budget - #digests - 5
  end
end

local function advance_horizon(slowest_clock, join)
  local horizon = read_horizon()
  if slowest_clock < math.huge and slowest_clock - join.lateness > horizon then
    horizon = slowest_clock - join.lateness
    redis.call('HSET', META, 'horizon', whole(horizon))
  end
  expire(horizon, join.window, 5000)
end
