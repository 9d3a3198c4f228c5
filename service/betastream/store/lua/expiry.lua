-- Forgets impression ids. OPEN_IDS_DUE lists each open id once, in a group that is scored by the end of a time slot.
-- When the watermark is a window and the lateness past a slot, its groups are deleted in bulk.
-- Needs tally.lua and sightings.lua.

local function read_time(field)
  return tonumber(redis.call('HGET', META, field) or 0)
end

local function slot_end(time, join)
  return math.ceil(time / join.slot) * join.slot
end

local function list_group(due, digests)
  if #digests > 0 then redis.call('ZADD', OPEN_IDS_DUE, whole(due), cmsgpack.pack(digests)) end
end

-- `groups` holds lists of digests by the end of their slot.
local function list_groups(groups)
  for due, digests in pairs(groups) do list_group(due, digests) end
end

-- Deletes the ids that have had no event since `cutoff`, and lists the others anew. Returns how many it deleted.
local function forget_group(digests, cutoff, join)
  local entries = redis.call('HMGET', OPEN_IDS, unpack(digests))
  local past, count, still_open = {}, 0, {}
  for i = 1, #digests do
    local entry = entries[i]
    -- An id with a single event was listed for that event's time.
    local newest = entry and #entry ~= SIGHTING_BYTES and newest_time(entry)
    if newest and newest > cutoff then
      add_to_group(still_open, slot_end(newest, join), digests[i])
    else
      count = count + 1
      past[count] = digests[i]
    end
  end
  list_groups(still_open)
  return count > 0 and redis.call('HDEL', OPEN_IDS, unpack(past)) or 0
end

-- Looks at about `budget` ids. Past the limit of open ids, the oldest go before their time.
local function expire(join, budget)
  local cutoff = read_time('watermark') - join.window - join.lateness
  local excess = redis.call('HLEN', OPEN_IDS) - join.max_ids
  local forgotten = 0
  while budget > 0 do
    local group, score = unpack(redis.call('ZRANGE', OPEN_IDS_DUE, 0, 0, 'WITHSCORES'))
    local due = tonumber(score or 0)
    if not group or (due > cutoff and excess <= 0) then break end
    redis.call('ZREMRANGEBYRANK', OPEN_IDS_DUE, 0, 0)
    local digests = cmsgpack.unpack(group)
    local deleted = forget_group(digests, due, join)
    if deleted > 0 then forgotten = due end
    excess = excess - deleted
    budget = budget - #digests - 5
  end
  if forgotten > 0 and forgotten > read_time('forgotten') then redis.call('HSET', META, 'forgotten', whole(forgotten)) end
end
