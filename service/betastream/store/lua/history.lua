-- The ads' daily and hourly counts, and the shard's hourly ones. docs/storage.md describes them.
-- Needs calendar.lua, and from counts/packed_history.py the format ENTRY_HEADER.
--
-- An ad's entry in BUCKETS says what its totals were when the entry was written. Whatever its record has gained since
-- then belongs to the hour of its last event. So an entry is left alone while events stay within that hour.
--
-- A series lists impressions and clicks in turn, from the ad's newest hour or day backwards.

local NO_BUCKETS = {{}, {}}

-- The bytes that each number of a series takes, and the packed series.
local function pack_series(series)
  local largest, width = math.max(0, unpack(series)), 1
  while width < 8 and largest >= 256 ^ width do width = 2 * width end
  return width, struct.pack('<' .. string.rep('I' .. width, #series), unpack(series))
end

-- The series, and the position after it.
local function read_series(entry, at, width, numbers)
  local series = {struct.unpack('<' .. string.rep('I' .. width, numbers), entry, at)}
  return series, table.remove(series)
end

local function pack_buckets(totals, days, hours)
  local totals_width, packed_totals = pack_series(totals)
  local days_width, packed_days = pack_series(days)
  local hours_width, packed_hours = pack_series(hours)
  local header = struct.pack(ENTRY_HEADER, totals_width, days_width, hours_width, #days / 2, #hours / 2)
  return header .. packed_totals .. packed_days .. packed_hours
end

local function read_buckets(entry)
  if not entry then return {0, 0}, {}, {} end
  local totals_width, days_width, hours_width, day_count, hour_count, at = struct.unpack(ENTRY_HEADER, entry)
  local totals, days_at = read_series(entry, at, totals_width, 2)
  local days, hours_at = read_series(entry, days_at, days_width, 2 * day_count)
  local hours = read_series(entry, hours_at, hours_width, 2 * hour_count)
  return totals, days, hours
end

-- A count stops at 0, since a correction can take back an event from before a reset or from before the history.
local function add_to_series(series, age, n, k, kept)
  if age >= kept or (n == 0 and k == 0) then return end
  local at = 2 * math.max(age, 0) + 1
  for i = #series + 1, at + 1 do series[i] = 0 end
  series[at], series[at + 1] = math.max(series[at] + n, 0), math.max(series[at + 1] + k, 0)
end

-- The series as it is `age` hours or days later. It ends with its oldest bucket that is not empty.
local function aged(series, age, kept)
  local last = math.min(#series, 2 * (kept - age))
  while last > 0 and series[last] == 0 and series[last - 1] == 0 do last = last - 2 end
  local later, gap = {}, 2 * age
  if last <= 0 then return later end
  for i = 1, gap do later[i] = 0 end
  for i = 1, last do later[gap + i] = series[i] end
  return later
end

-- `buckets` lists a number, impressions and clicks in turn.
local function add_buckets(series, newest, buckets, kept)
  for i = 1, #buckets, 3 do add_to_series(series, newest - buckets[i], buckets[i + 1], buckets[i + 2], kept) end
end

-- The days and hours of a change whose counts all belong to one time, which is 0 if it is unknown.
local function buckets_at(zone, time, n, k)
  if time == 0 then return NO_BUCKETS end
  local hour = hour_of(zone, time)
  return {{day_of_hour(zone, hour), n, k}, {hour, n, k}}
end

-- Rewrites an ad's entry. `old` and `new` are its record before and after a change, which has those days and hours.
local function update_history(id, old, new, buckets, history)
  local zone = history.zone
  local totals, days, hours = read_buckets(redis.call('HGET', BUCKETS, id))
  local entry_n, entry_k = totals[1], totals[2]

  local new_n, new_k, _, last = struct.unpack(RECORD, new)
  local hour = hour_of(zone, last)
  local day = day_of_hour(zone, hour)
  local old_n, old_k, _, old_last = struct.unpack(RECORD, old or string.rep('\0', RECORD_BYTES))
  if old_last > 0 then
    local old_hour = hour_of(zone, old_last)
    add_to_series(days, 0, old_n - entry_n, old_k - entry_k, history.days)
    add_to_series(hours, 0, old_n - entry_n, old_k - entry_k, HOURS_KEPT)
    days = aged(days, math.max(day - day_of_hour(zone, old_hour), 0), history.days)
    hours = aged(hours, math.max(hour - old_hour, 0), HOURS_KEPT)
  end
  add_buckets(days, day, buckets[1], history.days)
  add_buckets(hours, hour, buckets[2], HOURS_KEPT)
  redis.call('HSET', BUCKETS, id, pack_buckets({new_n, new_k}, days, hours))
end

local function drop_old_store_hours(kept)
  local fields, newest = redis.call('HKEYS', STORE_HOURS), 0
  for _, field in ipairs(fields) do newest = math.max(newest, tonumber(field)) end
  for _, field in ipairs(fields) do
    if tonumber(field) <= newest - kept then redis.call('HDEL', STORE_HOURS, field) end
  end
end

-- `impressions` and `clicks` are the amounts to add, by hour.
local function add_store_hours(impressions, clicks, history)
  local has_new_hour = false
  for hour, n in pairs(impressions) do
    local old_n, old_k, old = 0, 0, redis.call('HGET', STORE_HOURS, hour)
    if old then old_n, old_k = struct.unpack(STORE_HOUR, old) else has_new_hour = true end
    local sums = struct.pack(STORE_HOUR, math.max(old_n + n, 0), math.max(old_k + clicks[hour], 0))
    redis.call('HSET', STORE_HOURS, hour, sums)
  end
  if has_new_hour then drop_old_store_hours(24 * history.days) end
end
