-- Hours and days in the history's time zone. counts/calendar.py does the same in Python. Needs no other file.

-- Every zone's hours begin on a quarter of an hour.
local QUARTER_MS = HOUR_MS / 4

-- `zone.changes` lists the times from which each of `zone.offsets` holds.
local function offset_at(zone, time)
  local low, high = 1, #zone.changes
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if zone.changes[middle] <= time then low = middle else high = middle - 1 end
  end
  return zone.offsets[low]
end

-- A table that works out the value of each key once, when it is first asked for.
local function remembering(work_out)
  local function remember(known, key)
    known[key] = work_out(key)
    return known[key]
  end
  return setmetatable({}, {__index = remember})
end

-- `hour_at` gives the hour of the time at which any quarter of an hour starts, and `day_of` gives the day of an hour.
local function calendar_of(zone)
  local function hour_at(time)
    return math.floor((time + offset_at(zone, time) % HOUR_MS) / HOUR_MS)
  end
  local function day_of(hour)
    local offset_hours = math.floor(offset_at(zone, hour * HOUR_MS) / HOUR_MS)
    return math.floor((hour + offset_hours) / 24)
  end
  return remembering(hour_at), remembering(day_of)
end
