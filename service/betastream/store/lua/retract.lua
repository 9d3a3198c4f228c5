-- Takes clicks back from ads and cells. counts/retractions.py does the same for a file.
--
-- No count may go below 0, since ad servers read the records. So a retraction stays in WAITING until its day has a
-- click, and what it took is noted in RETRACTED. In both hashes an ad is named like a cell without a combination.
-- Needs tally.lua, calendar.lua, history.lua, ads.lua, cells.lua and measures.lua.

-- A WAITING_ROW is a time, a kind, the clicks that are still to be taken, and those that have left their day and not
-- yet their hour. Negative clicks are to be given back. The kinds are those of marks, where A_CLICK is one that the join
-- no longer counts. That must wait too if a retraction has already taken it.

-- A vendor's clock may be this far behind.
local CLOCK_SKEW_MS = 5 * 60 * 1000

local function read_waiting(field)
  local packed, rows = redis.call('HGET', WAITING, field) or '', {}
  for at = 1, #packed, WAITING_ROW_BYTES do
    local time, kind, clicks, hourly = struct.unpack(WAITING_ROW, packed, at)
    rows[#rows + 1] = {time = time, kind = kind, clicks = clicks, hourly = hourly}
  end
  return rows
end

local function save_or_delete(key, field, parts)
  if #parts > 0 then redis.call('HSET', key, field, table.concat(parts)) else redis.call('HDEL', key, field) end
end

local function save_waiting(field, rows)
  local parts = {}
  for _, row in ipairs(rows) do
    if row.clicks > 0 or row.hourly > 0 then
      local clicks, hourly = math.max(row.clicks, 0), math.max(row.hourly, 0)
      parts[#parts + 1] = struct.pack(WAITING_ROW, row.time, row.kind, clicks, hourly)
    end
  end
  save_or_delete(WAITING, field, parts)
end

-- The clicks that were taken from each day. The days before `oldest` are added up under NO_BUCKET.
local function read_retracted(field, oldest)
  local packed, by_day, at = redis.call('HGET', RETRACTED, field) or '', {}, 1
  while at <= #packed do
    local day, clicks
    day, clicks, at = struct.unpack(RETRACTED_DAY, packed, at)
    if day < oldest then day = NO_BUCKET end
    by_day[day] = (by_day[day] or 0) + clicks
  end
  return by_day
end

local function save_retracted(field, by_day)
  local parts = {}
  for day, clicks in pairs(by_day) do
    if clicks > 0 then parts[#parts + 1] = struct.pack(RETRACTED_DAY, day, clicks) end
  end
  save_or_delete(RETRACTED, field, parts)
end

-- Adds an ad's retracted and waiting clicks to the shard's totals, or with a `sign` of -1 takes them out.
local function tally_retractions(id, sign)
  for _, clicks in pairs(read_retracted(NO_COMBINATION .. id, 0)) do tally('retracted', sign * clicks) end
  for _, row in ipairs(read_waiting(NO_COMBINATION .. id)) do tally('waiting', sign * row.clicks) end
end

-- A record and its buckets, unpacked for a change. It is nil for an ad or cell that does not exist.
local function open_record(field, job)
  local own = {is_ad = field:sub(1, REFERENCE_DIGITS) == NO_COMBINATION}
  own.id = own.is_ad and field:sub(REFERENCE_DIGITS + 1) or field
  own.records, own.buckets = own.is_ad and ADS or CELLS, own.is_ad and BUCKETS or CELL_BUCKETS
  local record = redis.call('HGET', own.records, own.id)
  if not record then return nil end
  own.numbers, own.campaign = {struct.unpack(RECORD, record)}, record:sub(RECORD_BYTES + 1)
  own.shown, own.clicks, own.first, own.last = unpack(own.numbers)

  local entry = redis.call('HGET', own.buckets, own.id)
  entry = updated_entry(entry, record, record, NO_BUCKETS, job.days_kept, job.hour_at, job.day_of)
  own.days, own.days_width, own.hours, own.hours_width = select(3, read_buckets(entry))
  own.day_count = math.min(#own.days / own.days_width / 2, job.days_kept)
  own.last_day = job.day(own.last)
  return own
end

local function save_record(own)
  local n, _, first, last, campaign_time, n1, n2, n3, k1, k2, k3 = unpack(own.numbers)
  local record = struct.pack(NAMED_RECORD, n, own.clicks, first, last, campaign_time, n1, n2, n3, k1, k2, k3, own.campaign)
  local entry = pack_buckets(n, own.clicks, own.days, own.days_width, own.hours, own.hours_width)
  redis.call('HSET', own.records, own.id, record)
  redis.call('HSET', own.buckets, own.id, entry)
end

-- The day that a waiting row takes from, or NO_BUCKET, and the clicks that are there.
local function clicks_within_reach(own, row, job)
  local time = row.time
  if time == 0 or own.last == 0 then return NO_BUCKET, own.clicks end
  local day = job.day(time)
  -- A click from before the record's first event was never counted, or was reset.
  local is_too_early = day < job.day(own.first) or (row.kind ~= RETRACTION_ON_DAY and time < own.first - CLOCK_SKEW_MS)
  if is_too_early then return NO_BUCKET, 0 end
  local age = own.last_day - day
  if age < own.day_count then return day, math.min(clicks_at(own.days, own.days_width, age), own.clicks) end
  local older = own.clicks
  for each = 0, own.day_count - 1 do older = older - clicks_at(own.days, own.days_width, each) end
  return NO_BUCKET, math.max(older, 0)
end

local function take_from_day(own, row, retracted, job)
  local day, there = clicks_within_reach(own, row, job)
  local taken = math.max(math.min(row.clicks, there), -(retracted[day] or 0))
  if taken == 0 then return end
  if day ~= NO_BUCKET then
    own.days, own.days_width = add_to_series(own.days, own.days_width, own.last_day - day, 0, -taken, job.days_kept)
  end
  own.clicks = own.clicks - taken
  row.clicks = row.clicks - taken
  if row.kind ~= A_CLICK then retracted[day] = (retracted[day] or 0) + taken end
  if row.kind ~= RETRACTION_ON_DAY and own.last > 0 then row.hourly = row.hourly + taken end
end

-- The decayed counts and the shard's hours follow the record's hours.
local function take_from_hour(own, row, job)
  local hour = job.hour(row.time)
  local age, taken = job.hour(own.last) - hour, row.hourly
  if age < HOURS_KEPT then
    taken = math.min(taken, clicks_at(own.hours, own.hours_width, age))
    own.hours, own.hours_width = add_to_series(own.hours, own.hours_width, age, 0, -taken, HOURS_KEPT)
  end
  if taken == 0 then return end
  row.hourly = row.hourly - taken
  for i, half_life in ipairs({HALF_LIFE_1, HALF_LIFE_2, HALF_LIFE_3}) do
    local decayed = taken * 0.5 ^ (math.max(own.last - row.time, 0) / half_life)
    own.numbers[RECENT_CLICKS_AT + i] = math.max(own.numbers[RECENT_CLICKS_AT + i] - decayed, 0)
  end
  if own.is_ad then job.hourly_n[hour], job.hourly_k[hour] = 0, (job.hourly_k[hour] or 0) - taken end
end

-- The record's waiting rows, with each of `arrivals` added to the row of its hour.
local function with_arrivals(rows, arrivals, job)
  local function key(row) return job.hour(row.time) .. ':' .. row.kind end
  local by_hour = {}
  for _, row in ipairs(rows) do by_hour[key(row)] = row end
  for _, each in ipairs(arrivals) do
    local row = by_hour[key(each)] or {time = each.time, kind = each.kind, clicks = 0, hourly = 0}
    if not by_hour[key(each)] then rows[#rows + 1], by_hour[key(each)] = row, row end
    row.clicks = row.clicks + each.clicks
  end
  return rows
end

-- No ad or cell is made for a retraction, since a mistyped id must not become an ad that a bandit could choose.
local function wait_for_record(field, arrivals, job)
  local id, is_ad = field:sub(REFERENCE_DIGITS + 1), field:sub(1, REFERENCE_DIGITS) == NO_COMBINATION
  if redis.call('HLEN', WAITING) >= job.limits.ads + job.limits.cells and redis.call('HEXISTS', WAITING, field) == 0 then
    return is_ad and refuse('too_many_ads', #arrivals, id, job.limits)
  end
  if is_ad then tally_retractions(id, -1) end
  save_waiting(field, with_arrivals(read_waiting(field), arrivals, job))
  if is_ad then tally_retractions(id, 1) end
end

-- Takes from one record as many of its waiting clicks and of the `arrivals` as it has.
local function settle(field, arrivals, job)
  local own = open_record(field, job)
  if not own then return wait_for_record(field, arrivals, job) end
  if own.is_ad then tally_retractions(own.id, -1) end
  local rows = with_arrivals(read_waiting(field), arrivals, job)
  local retracted, clicks_before = read_retracted(field, own.last_day - job.days_kept + 1), own.clicks
  for _, row in ipairs(rows) do
    if row.clicks ~= 0 then take_from_day(own, row, retracted, job) end
    if row.hourly ~= 0 then take_from_hour(own, row, job) end
  end
  save_record(own)
  save_waiting(field, rows)
  save_retracted(field, retracted)
  if not own.is_ad then return end

  tally_retractions(own.id, 1)
  tally('clicks', own.clicks - clicks_before)
  for _, name in ipairs(job.measures_per_click) do
    if own.clicks ~= clicks_before then add_sample({name = name}, own.id, own.clicks - clicks_before, 0, 0, 0) end
  end
end

-- `arrivals` has a list of retractions, which may be empty, for each field that is to be settled.
local function settle_all(arrivals, step)
  if not next(arrivals) then return end
  local job = {limits = step.limits, days_kept = step.history.days, hourly_n = {}, hourly_k = {}, measures_per_click = {}}
  job.hour_at, job.day_of = calendar_of(step.history.zone)
  job.hour = function(time) return job.hour_at[time - time % QUARTER_MS] end
  job.day = function(time) return job.day_of[job.hour(time)] end
  for _, name in ipairs(measure_names()) do
    if redis.call('HGET', META, 'measure:' .. name) == 'count per click' then table.insert(job.measures_per_click, name) end
  end
  for field, own in pairs(arrivals) do settle(field, own, job) end
  add_store_hours(job.hourly_n, job.hourly_k, job.days_kept)
end

-- Each retraction has an ad's `id`, a `combination`, a `time`, a `kind` and its `clicks`.
local function retract(retractions, step)
  local arrivals = {}
  for _, each in ipairs(retractions) do
    add_to_group(arrivals, NO_COMBINATION .. each.id, each)
    if each.combination > 0 then add_to_group(arrivals, cell_id(each.combination, each.id), each) end
  end
  settle_all(arrivals, step)
end

-- After every step, the retractions that wait for the clicks which it brought can take them.
local function settle_clicked(step)
  if #step.clicked_ads + #step.clicked_cells == 0 or redis.call('EXISTS', WAITING) == 0 then return end
  local fields, arrivals = step.clicked_cells, {}
  for _, id in ipairs(step.clicked_ads) do fields[#fields + 1] = NO_COMBINATION .. id end
  for _, field in ipairs(fields) do
    if redis.call('HEXISTS', WAITING, field) == 1 then arrivals[field] = {} end
  end
  settle_all(arrivals, step)
end
