-- The one way counts enter a shard.
--
-- ARGV[1] names the store and, for each source, the offset expected and the next one. If all is as expected,
-- the offsets move and the batch's steps (ARGV[2...]) join the shard's queue, together; otherwise nothing is written.
-- Then queued steps are applied until enough work is done for one call, so a large batch never blocks readers for long.
-- Returns the number of steps still queued, or the name of what was not as expected. store/writes.py calls it.
-- Needs tally.lua, and for the kinds of step ads.lua, cells.lua, measures.lua, join.lua, retract.lua,
-- clicked_ids.lua, erase.lua and progress.lua.

-- Each takes the step's header, the whole step, and the position of the bytes that follow the header.
local STEP_KINDS = {
  ads = function(step, packed, at)
    add_samples(step, add_counts(step.ids, step.campaigns, packed, at, step.buckets, step))
  end,
  cells = add_folded_cells,
  join = join_events,
  retract = take_retractions,
  erase = erase_ads,
  progress = record_progress,
}

local function is_known(packed)
  local _, kind = cmsgpack.unpack_one(packed)
  return STEP_KINDS[kind] ~= nil
end

local function apply(packed)
  local header_at, kind = cmsgpack.unpack_one(packed)
  local rest_at, step = cmsgpack.unpack_one(packed, header_at)
  step.clicked_ads, step.clicked_cells = {}, {}
  STEP_KINDS[kind](step, packed, rest_at + 1)
  settle_clicked(step)
  return step.work
end

local request = cmsgpack.unpack(ARGV[1])
local id, format, damage = unpack(redis.call('HMGET', META, 'id', 'format', 'damage'))
if id ~= request.store or tonumber(format) ~= FORMAT then return 'store' end
if #ARGV > 1 and redis.call('EXISTS', HOLD) == 1 then return 'hold' end
if damage then return redis.error_reply(damage) end
for source, move in pairs(request.moves) do
  if (redis.call('HGET', OFFSETS, source) or '') ~= move[1] then return 'offset' end
end
local queued = redis.call('LINDEX', PENDING, 0)
if queued and not is_known(queued) then return 'kind' end
for i = 2, #ARGV do
  if not is_known(ARGV[i]) then return 'kind' end
end

for source, move in pairs(request.moves) do
  if move[1] ~= move[2] then redis.call('HSET', OFFSETS, source, move[2]) end
end

local work, argument = 0, 2
while work < request.work do
  local packed = queued
  if queued then
    -- It stays in the queue for a release that knows it, and the next call is refused.
    if not is_known(queued) then break end
    redis.call('LTRIM', PENDING, 1, -1)
  else
    packed, argument = ARGV[argument], argument + 1
  end
  if not packed then break end
  local applied, result = pcall(apply, packed)
  if not applied then
    -- Redis does not undo a script. Going on would hide the loss, and trying again could count twice.
    damage = 'ERR the store is damaged and must be rebuilt; a step failed halfway: ' .. tostring(result.err or result)
    redis.call('HSET', META, 'damage', damage)
    return redis.error_reply(damage)
  end
  work = work + result
  queued = queued and work < request.work and redis.call('LINDEX', PENDING, 0)
end
for i = argument, #ARGV do redis.call('RPUSH', PENDING, ARGV[i]) end
save_tallies()
return redis.call('LLEN', PENDING)
