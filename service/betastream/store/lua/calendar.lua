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

local function hour_of(zone, time)
  return math.floor((time + offset_at(zone, time) % HOUR_MS) / HOUR_MS)
end

local function day_of_hour(zone, hour)
  local offset_hours = math.floor(offset_at(zone, hour * HOUR_MS) / HOUR_MS)
  return math.floor((hour + offset_hours) / 24)
end

-- A table that gives the hour for the start of any quarter of an hour, and works each out only once.
local function hours_by_quarter(zone)
  local function work_out(known, quarter)
    known[quarter] = hour_of(zone, quarter)
    return known[quarter]
  end
  return setmetatable({}, {__index = work_out})
end
