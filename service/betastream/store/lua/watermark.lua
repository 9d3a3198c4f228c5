-- How far each partition has been read, and the store's watermark: the event time up to which all of them are.
-- That only decides when the join forgets ids. It may go back, and then expiry pauses.
-- Needs tally.lua and expiry.lua, and from store/byte_formats.py the format PARTITION, which explains its fields.

-- A partition that was read to its end this recently has no backlog.
local COMPLETE_MS = 5000
-- Longer than the 15 minutes for which a broker lets a transaction stay open by default.
local LEAST_PATIENCE_MS = 3600 * 1000
-- Without a commit for this long, no worker was running.
local DOWNTIME_MS = 15 * 1000
-- About this many earlier events keep a say in the stream's time, so that a trickle cannot set it.
local EVENTS_REMEMBERED = 1000

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function save_partition(source, partition)
  local packed = struct.pack(
    PARTITION, partition.watermark, partition.events, partition.end_offset, partition.complete_at, partition.catching_up_at
  )
  redis.call('HSET', PARTITIONS, source, packed)
end

-- Every partition of the worker's topics gets an entry, so that one which nobody has read yet holds the watermark too.
local function read_partitions(topics, now)
  local partitions, stored = {}, redis.call('HGETALL', PARTITIONS)
  for i = 1, #stored, 2 do
    local watermark, events, end_offset, complete_at, catching_up_at = struct.unpack(PARTITION, stored[i + 1])
    partitions[stored[i]] = {
      watermark = watermark, events = events, end_offset = end_offset, complete_at = complete_at, catching_up_at = catching_up_at,
    }
  end
  for topic, count in pairs(topics) do
    for number = 0, count - 1 do
      local source = topic .. ':' .. number
      if not partitions[source] then
        partitions[source] = {watermark = 0, events = 0, end_offset = 0, complete_at = 0, catching_up_at = now}
        save_partition(source, partitions[source])
      end
    end
  end
  return partitions
end

local function take_report(partition, report, now)
  partition.watermark = report.watermark
  partition.events = partition.events + report.events
  partition.end_offset = report.end_offset
  if report.complete_ago then partition.complete_at = math.max(partition.complete_at, now - report.complete_ago) end
  if report.catching_up then partition.catching_up_at = now end
end

-- When the workers last started after all of them had been down.
local function note_running(now)
  if now - read_time('committed_at') > DOWNTIME_MS then redis.call('HSET', META, 'running_since', whole(now)) end
  redis.call('HSET', META, 'committed_at', whole(now))
  return read_time('running_since')
end

-- A partition that cannot be read holds the watermark, but not for ever. Its topic may also have been given up,
-- which cannot be told at once, since in a rolling deploy another worker may still read it.
local function leave_out_stalled(partitions, step, now)
  local patience = math.max(step.join.window + step.join.lateness, LEAST_PATIENCE_MS)
  local running_since = note_running(now)
  for source, partition in pairs(partitions) do
    if now - math.max(partition.complete_at, partition.catching_up_at, running_since) > patience then
      partitions[source] = nil
      if not step.topics[source:match('^[^:]*')] then redis.call('HDEL', PARTITIONS, source) end
    end
  end
end

-- The median of the partitions' watermarks, each weighted by its recent events.
local function median_watermark(partitions)
  local sorted, total = {}, 0
  for _, partition in pairs(partitions) do
    sorted[#sorted + 1], total = partition, total + partition.events
  end
  table.sort(sorted, function(one, other) return one.watermark < other.watermark end)
  local below = 0
  for _, partition in ipairs(sorted) do
    below = below + partition.events
    if total > 0 and below >= total / 2 then return partition.watermark, total end
  end
  return 0, 0
end

-- The stream's time as it stood at least `idle` ago. A partition found empty since then has nothing older on its way.
local function settled_time(partitions, idle, now)
  if now - read_time('stream_time_at') < idle then return read_time('settled_time') end
  local settled = read_time('stream_time')
  local median, events = median_watermark(partitions)
  redis.call('HSET', META, 'settled_time', whole(settled), 'stream_time', whole(median), 'stream_time_at', whole(now))
  if events > EVENTS_REMEMBERED then
    for source, partition in pairs(partitions) do
      partition.events = partition.events * EVENTS_REMEMBERED / events
      save_partition(source, partition)
    end
  end
  return settled
end

local function advance_watermark(step)
  local now = now_ms()
  local partitions, reads_old_records = read_partitions(step.topics, now), false
  for source, report in pairs(step.partitions) do
    take_report(partitions[source], report, now)
    save_partition(source, partitions[source])
    reads_old_records = reads_old_records or report.reads_old_records
  end
  leave_out_stalled(partitions, step, now)

  local slowest_behind, slowest_complete = math.huge, math.huge
  for _, partition in pairs(partitions) do
    if now - partition.complete_at > COMPLETE_MS then
      slowest_behind = math.min(slowest_behind, partition.watermark)
    else
      slowest_complete = math.min(slowest_complete, partition.watermark)
    end
  end
  local settled = settled_time(partitions, step.join.idle, now)
  -- Records that were there before the worker started are settled already, so a catch-up need not wait.
  if reads_old_records and slowest_behind < math.huge then
    settled = math.max(settled, math.min(slowest_behind, (median_watermark(partitions))))
    redis.call('HSET', META, 'settled_time', whole(settled))
  end
  local watermark = math.min(slowest_behind, math.max(slowest_complete, settled))
  if watermark < math.huge then redis.call('HSET', META, 'watermark', whole(watermark)) end
end
