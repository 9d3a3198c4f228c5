-- The stages that take a shard from format 1 to format 2. ARGV[1] names one, and each may be repeated.
-- store/upgrade.py calls them. Needs tally.lua, history.lua, expiry.lua and restore.lua.

if redis.call('HGET', META, 'format') ~= '1' then return 0 end
local stages = {}

-- A format 1 writer checks `failure` before every write, and then reads the format again.
function stages.stop_writers(message)
  if redis.call('EXISTS', HOLD) == 1 then return 'hold' end
  local failure = redis.call('HGET', META, 'failure')
  if failure and failure ~= message then redis.call('HSET', META, 'damage', failure) end
  redis.call('HSET', META, 'failure', message)
  return 0
end

-- After the slot's length come each id's digest, new entry, orphans and repeated clicks.
function stages.move_ids(slot)
  local join, opened = {slot = tonumber(slot)}, {}
  for i = 3, #ARGV, 4 do
    if redis.call('HDEL', JOIN, ARGV[i]) == 1 then
      restore_entry(ARGV[i], ARGV[i + 1], join, opened)
      tally('skipped:orphan:click', tonumber(ARGV[i + 2]))
      tally('skipped:duplicate:click', tonumber(ARGV[i + 3]))
    end
  end
  list_groups(opened)
  save_tallies()
  return 0
end

-- Gives a page of ads their entries in BUCKETS, which say that none of their counts so far is in a bucket.
-- Takes a cursor, and returns the next one.
function stages.begin_history(cursor)
  local next_cursor, page = unpack(redis.call('HSCAN', ADS, cursor, 'COUNT', 1000))
  for i = 1, #page, 2 do
    local impressions, clicks = struct.unpack(RECORD, page[i + 1])
    redis.call('HSET', BUCKETS, page[i], pack_buckets(impressions, clicks, '', 1, '', 1))
  end
  return next_cursor
end

-- Each queued step, as its MessagePack header and the bytes after that.
function stages.read_queue()
  local steps = {}
  for i, packed in ipairs(redis.call('LRANGE', PENDING, 0, -1)) do
    local header_bytes = cmsgpack.unpack_one(packed)
    if header_bytes < 0 then header_bytes = #packed end
    steps[i] = {packed:sub(1, header_bytes), packed:sub(header_bytes + 1)}
  end
  return steps
end

-- After the time up to which ids are forgotten come the history's time zone and the queued steps, rewritten.
function stages.finish(forgotten)
  redis.call('UNLINK', JOIN_DUE, PENDING)
  for i = 4, #ARGV do redis.call('RPUSH', PENDING, ARGV[i]) end
  redis.call('HDEL', META, 'horizon', 'clock_settled', 'clock_next', 'clock_next_at')
  local now = whole(redis.call('TIME')[1] * 1000)
  redis.call('HSET', META, 'forgotten', forgotten, 'time_zone', ARGV[3], 'history_since', now, 'format', 2)
  return 0
end

return stages[ARGV[1]](ARGV[2])
