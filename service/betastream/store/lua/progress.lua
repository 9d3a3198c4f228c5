-- The last step of a batch: its totals, its rejects, and how far each partition has come.

-- In event time: its clock, and its own newest event in the join. Then its end offset.
-- By Redis's clock: when it last was at its end, and when its newest event last moved.
local PARTITION = '<ddddd'

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Every partition of the stream has an entry, so that one which no worker has read yet still holds the join back.
local function read_partitions(step)
  local partitions, slowest, stored = {}, nil, redis.call('HGETALL', PARTITIONS)
  for i = 1, #stored, 2 do
    if step.topics[stored[i]:match('^[^:]*')] then
      partitions[stored[i]] = {struct.unpack(PARTITION, stored[i + 1])}
      slowest = math.min(slowest or math.huge, partitions[stored[i]][1])
    else
      redis.call('HDEL', PARTITIONS, stored[i])
    end
  end
  for topic, count in pairs(step.topics) do
    for number = 0, count - 1 do
      local source = topic .. ':' .. number
      if not partitions[source] then
        partitions[source] = {slowest or 0, 0, 0, 0, 0}
        redis.call('HSET', PARTITIONS, source, struct.pack(PARTITION, slowest or 0, 0, 0, 0, 0))
      end
    end
  end
  return partitions
end

-- The newest clock as it stood at least `idle_ms` ago. A partition found empty since then has nothing older on its way.
local function settled_clock(partitions, now, idle_ms)
  local saved = redis.call('HMGET', META, 'clock_settled', 'clock_next', 'clock_next_at')
  if now - tonumber(saved[3] or 0) < idle_ms then return tonumber(saved[1] or 0) end
  local newest = 0
  for _, partition in pairs(partitions) do newest = math.max(newest, partition[1]) end
  redis.call('HSET', META, 'clock_settled', saved[2] or 0, 'clock_next', whole(newest), 'clock_next_at', whole(now))
  return tonumber(saved[2] or 0)
end

local function widen_stream_range(first, last)
  local range = redis.call('HMGET', TOTALS, 'first_event', 'last_event')
  first, last = math.min(first, tonumber(range[1] or first)), math.max(last, tonumber(range[2] or last))
  redis.call('HSET', TOTALS, 'first_event', whole(first), 'last_event', whole(last))
end

-- Returns the slowest partition's clock.
local function record_progress(step)
  for field, amount in pairs(step.totals) do tally(field, amount) end
  for _, entry in ipairs(step.rejects) do keep_reject(entry, step.limits) end
  if step.last > 0 then widen_stream_range(step.first, step.last) end

  local now, partitions = now_ms(), read_partitions(step)
  local settled = settled_clock(partitions, now, step.join.idle)
  for source, report in pairs(step.partitions) do
    local clock, newest, _, at_end, moved = unpack(partitions[source] or {0, 0, 0, 0, 0})
    if report.newest > newest then newest, moved = report.newest, now end
    clock = math.max(clock, newest, report.at_end and now - moved >= step.join.idle and settled or 0)
    partitions[source] = {clock, newest, report['end'], report.at_end and now or at_end, moved}
    redis.call('HSET', PARTITIONS, source, struct.pack(PARTITION, unpack(partitions[source])))
  end

  local slowest = math.huge
  for _, partition in pairs(partitions) do slowest = math.min(slowest, partition[1]) end
  return slowest
end
