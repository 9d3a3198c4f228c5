-- The one way counts enter a shard.
--
-- ARGV[1] names the store and, for each source, the offset expected and the next one. If all is as expected,
-- the offsets move and the batch's steps (ARGV[2...]) join the shard's queue, together; otherwise nothing is written.
-- Then queued steps are applied until enough work is done for one call, so a large batch never blocks readers for long.
-- Returns the number of steps still queued, or the name of what was not as expected.

local request = cmsgpack.unpack(ARGV[1])
if redis.call('HGET', META, 'id') ~= request.store then return 'store' end
if #ARGV > 1 and redis.call('EXISTS', HOLD) == 1 then return 'hold' end
local failure = redis.call('HGET', META, 'failure')
if failure then return redis.error_reply(failure) end
for source, move in pairs(request.moves) do
  if (redis.call('HGET', OFFSETS, source) or '') ~= move[1] then return 'offset' end
end

for source, move in pairs(request.moves) do
  if move[1] ~= move[2] then redis.call('HSET', OFFSETS, source, move[2]) end
end

local function apply(packed)
  local at, step = cmsgpack.unpack_one(packed)
  if step.kind == 'ads' then
    add_samples(step, add_counts(step.ids, step.campaigns, packed, at + 1, step))
  elseif step.kind == 'join' then
    join_events(step, packed, at + 1)
  elseif step.kind == 'erase' then
    erase_ads(step, packed:sub(at + 1))
  elseif step.kind == 'progress' then
    advance_horizon(record_progress(step), step.join)
  end
  return step.work
end

local work, argument = 0, 2
while work < request.work do
  local packed = redis.call('LPOP', PENDING)
  if not packed then packed, argument = ARGV[argument], argument + 1 end
  if not packed then break end
  local applied, result = pcall(apply, packed)
  if not applied then
    -- Redis does not undo a script. Going on would hide the loss, and trying again could count twice.
    failure = 'ERR the store is damaged and must be rebuilt; a step failed halfway: ' .. tostring(result.err or result)
    redis.call('HSET', META, 'failure', failure)
    return redis.error_reply(failure)
  end
  work = work + result
end
for i = argument, #ARGV do redis.call('RPUSH', PENDING, ARGV[i]) end
save_tallies()
return redis.call('LLEN', PENDING)
