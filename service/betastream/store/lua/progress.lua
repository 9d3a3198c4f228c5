-- The last step of a batch: its totals, its rejects, and how far each partition has come.
-- Needs tally.lua, clicked_ids.lua, expiry.lua and watermark.lua.

-- Join steps expire ids as they add them; this many more go with each batch, also an empty one.
local EXPIRY_BUDGET = 5000

local function widen_stream_range(first, last)
  local range = redis.call('HMGET', TOTALS, 'first_event', 'last_event')
  first, last = math.min(first, tonumber(range[1] or first)), math.max(last, tonumber(range[2] or last))
  redis.call('HSET', TOTALS, 'first_event', whole(first), 'last_event', whole(last))
end

local function record_progress(step)
  for field, amount in pairs(step.totals) do tally(field, amount) end
  for _, entry in ipairs(step.rejects) do keep_reject(entry, step.limits) end
  if step.last > 0 then widen_stream_range(step.first, step.last) end
  advance_watermark(step)
  expire(step.join, EXPIRY_BUDGET)
  forget_clicked_ids(0)
end
