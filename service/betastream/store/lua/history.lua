-- The daily and hourly counts of ads and cells, and the shard's hourly ones. docs/storage.md describes them.
-- Needs calendar.lua, and from counts/packed_history.py the format ENTRY_HEADER.
--
-- An ad's entry in BUCKETS says what its totals were when the entry was written. Whatever its record has gained since
-- then belongs to the hour of its last event. So an entry is left alone while events stay within that hour.
--
-- A series is a string of impressions and clicks in turn, from the ad's newest hour or day backwards. Its width is the
-- bytes that each number takes. It is changed as a string, since unpacking it would take several times as long.

local PAIR = {[1] = '<I1I1', [2] = '<I2I2', [4] = '<I4I4', [8] = '<I8I8'}
local TOO_LARGE = {[1] = 2 ^ 8, [2] = 2 ^ 16, [4] = 2 ^ 32, [8] = math.huge}

-- The series and its width, made wide enough for `n` and `k`.
local function widened(series, width, n, k)
  while n >= TOO_LARGE[width] or k >= TOO_LARGE[width] do
    series = series:gsub(string.rep('.', width), function(number) return number .. string.rep('\0', width) end)
    width = 2 * width
  end
  return series, width
end

-- Adds to the bucket of that age, and returns the series and its width.
-- A count stops at 0, since a correction can take back an event from before a reset or from before the history.
local function add_to_series(series, width, age, n, k, kept)
  if n == 0 and k == 0 then return series, width end
  if age < 0 then age = 0 end
  -- Counts that are too old to be kept still show that the series reaches all the way back.
  if age >= kept then age, n, k = kept - 1, 0, 0 end
  local is_stored = 2 * width * age < #series
  if is_stored then
    local old_n, old_k = struct.unpack(PAIR[width], series, 2 * width * age + 1)
    n, k = n + old_n, k + old_k
  end
  if n < 0 then n = 0 end
  if k < 0 then k = 0 end
  series, width = widened(series, width, n, k)

  local before, pair = 2 * width * age, struct.pack(PAIR[width], n, k)
  if is_stored then return series:sub(1, before) .. pair .. series:sub(before + #pair + 1), width end
  return series .. string.rep('\0', before - #series) .. pair, width
end

-- The clicks in the bucket of that age.
local function clicks_at(series, width, age)
  if age < 0 or 2 * width * age >= #series then return 0 end
  local _, k = struct.unpack(PAIR[width], series, 2 * width * age + 1)
  return k
end

-- The series as it is `age` hours or days later.
local function aged(series, width, age, kept)
  if age <= 0 or series == '' then return series end
  local later = string.rep('\0', 2 * width * math.min(age, kept)) .. series
  return later:sub(1, 2 * width * kept)
end

-- Adds `buckets`, which lists a number, impressions and clicks in turn. `newest` is the number of the first bucket.
local function add_buckets(series, width, newest, buckets, kept)
  -- The oldest come first. Of those that are too old to be kept, one has the same effect as all.
  local first = 1
  while first + 3 < #buckets and newest - buckets[first + 3] >= kept do first = first + 3 end
  for i = first, #buckets, 3 do
    series, width = add_to_series(series, width, newest - buckets[i], buckets[i + 1], buckets[i + 2], kept)
  end
  return series, width
end

local function pack_buckets(n, k, days, days_width, hours, hours_width)
  local _, width = widened('', 1, n, k)
  local day_count, hour_count = #days / days_width / 2, #hours / hours_width / 2
  local header = struct.pack(ENTRY_HEADER, width, days_width, hours_width, day_count, hour_count)
  return header .. struct.pack(PAIR[width], n, k) .. days .. hours
end

-- Returns what pack_buckets takes.
local function read_buckets(entry)
  if not entry then return 0, 0, '', 1, '', 1 end
  local width, days_width, hours_width, day_count, _, totals_at = struct.unpack(ENTRY_HEADER, entry)
  local n, k, days_at = struct.unpack(PAIR[width], entry, totals_at)
  local hours_at = days_at + 2 * days_width * day_count
  return n, k, entry:sub(days_at, hours_at - 1), days_width, entry:sub(hours_at), hours_width
end

-- An ad's entry after a change. `old` and `new` are its record before and after; `old` is false for a new ad.
-- `change` has either the one `hour` that all its counts belong to, or its days and its hours as two lists.
local function updated_entry(entry, old, new, change, days_kept, hour_at, day_of)
  local entry_n, entry_k, days, days_width, hours, hours_width = read_buckets(entry)
  local n, k, _, last = struct.unpack(RECORD_START, new)
  local hour = hour_at[last - last % QUARTER_MS]
  local day = day_of[hour]

  local old_n, old_k, old_last = 0, 0, 0
  if old then old_n, old_k, _, old_last = struct.unpack(RECORD_START, old) end
  if old_last > 0 then
    local old_hour = hour_at[old_last - old_last % QUARTER_MS]
    days, days_width = add_to_series(days, days_width, 0, old_n - entry_n, old_k - entry_k, days_kept)
    hours, hours_width = add_to_series(hours, hours_width, 0, old_n - entry_n, old_k - entry_k, HOURS_KEPT)
    days = aged(days, days_width, day - day_of[old_hour], days_kept)
    hours = aged(hours, hours_width, hour - old_hour, HOURS_KEPT)
  end

  if change.hour == hour then
    -- The entry's totals stay behind the record's, and that says the same.
    n, k = old_n, old_k
  elseif change.hour then
    days, days_width = add_to_series(days, days_width, day - day_of[change.hour], n - old_n, k - old_k, days_kept)
    hours, hours_width = add_to_series(hours, hours_width, hour - change.hour, n - old_n, k - old_k, HOURS_KEPT)
  else
    days, days_width = add_buckets(days, days_width, day, change[1], days_kept)
    hours, hours_width = add_buckets(hours, hours_width, hour, change[2], HOURS_KEPT)
  end
  return pack_buckets(n, k, days, days_width, hours, hours_width)
end

-- `changes` lists an ad's id and the `old`, `new` and `change` of updated_entry in turn. An id may be repeated.
local function update_entries(key, changes, days_kept, hour_at, day_of)
  if #changes == 0 then return end
  local ids, fields, updated = {}, {}, {}
  for i = 1, #changes / 4 do ids[i] = changes[4 * i - 3] end
  local entries = redis.call('HMGET', key, unpack(ids))
  for i, id in ipairs(ids) do
    local old, new, change = changes[4 * i - 2], changes[4 * i - 1], changes[4 * i]
    updated[id] = updated_entry(updated[id] or entries[i], old, new, change, days_kept, hour_at, day_of)
    fields[2 * i - 1] = id
    fields[2 * i] = updated[id]
  end
  redis.call('HSET', key, unpack(fields))
end

local function drop_old_store_hours(kept)
  local fields, newest = redis.call('HKEYS', STORE_HOURS), 0
  for _, field in ipairs(fields) do newest = math.max(newest, tonumber(field)) end
  for _, field in ipairs(fields) do
    if tonumber(field) <= newest - kept then redis.call('HDEL', STORE_HOURS, field) end
  end
end

-- `impressions` and `clicks` are the amounts to add, by hour.
local function add_store_hours(impressions, clicks, days_kept)
  local has_new_hour = false
  for hour, n in pairs(impressions) do
    local old_n, old_k, old = 0, 0, redis.call('HGET', STORE_HOURS, hour)
    if old then old_n, old_k = struct.unpack(STORE_HOUR, old) else has_new_hour = true end
    redis.call('HSET', STORE_HOURS, hour, struct.pack(STORE_HOUR, old_n + n, old_k + clicks[hour]))
  end
  if has_new_hour then drop_old_store_hours(24 * days_kept) end
end
