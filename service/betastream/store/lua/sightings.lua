-- The join's state. OPEN_IDS holds one entry for each impression id: every event seen with it, and what became of each.
-- Needs the SIGHTING formats, the flags and the outcomes from store/sightings.py, which explains the fields.

local NO_AD = string.rep('\0', 8)
-- The entry of an id that has proved to be a placeholder holds only the time of its newest event.
local PLACEHOLDER, PLACEHOLDER_BYTES = '<I6', 6

local function read_sighting(packed, at)
  local ad, time, flags, outcome, window_seconds, weight, events, combination = struct.unpack(SIGHTING, packed, at)
  return {
    ad = ad, time = time, outcome = outcome, window = window_seconds * 1000, weight = weight, events = events,
    combination = combination,
    click = bit.band(flags, CLICK) > 0,
    nameless = bit.band(flags, NAMELESS) > 0,
    needs_impression = bit.band(flags, NEEDS_IMPRESSION) > 0,
    late = bit.band(flags, LATE) > 0,
    copy = bit.band(flags, COPY) > 0,
  }
end

local function pack_sighting(each)
  local flags = (each.click and CLICK or 0)
    + (each.nameless and NAMELESS or 0)
    + (each.needs_impression and NEEDS_IMPRESSION or 0)
    + (each.late and LATE or 0)
    + (each.copy and COPY or 0)
  return struct.pack(
    SIGHTING, each.ad, each.time, flags, each.outcome, each.window / 1000, each.weight, each.events, each.combination
  )
end

local function read_entry(entry)
  local sightings = {}
  for at = 1, #entry, SIGHTING_BYTES do sightings[#sightings + 1] = read_sighting(entry, at) end
  return sightings
end

-- The sightings whose verdicts the `arrivals` can change, and the others, still packed.
local function read_affected(entry, arrivals)
  local ads, affected, others = {}, {}, {}
  for _, each in ipairs(arrivals) do
    if each.nameless then return read_entry(entry), '' end
    ads[each.ad] = true
  end
  for at = 1, #entry, SIGHTING_BYTES do
    local ad, _, flags = struct.unpack(SIGHTING_START, entry, at)
    if bit.band(flags, NAMELESS) > 0 then return read_entry(entry), '' end
    if ads[ad] then
      affected[#affected + 1] = read_sighting(entry, at)
    else
      others[#others + 1] = entry:sub(at, at + SIGHTING_BYTES - 1)
    end
  end
  return affected, table.concat(others)
end

local function pack_entry(sightings)
  local parts = {}
  for i, each in ipairs(sightings) do parts[i] = pack_sighting(each) end
  return table.concat(parts)
end

local function newest_time(entry)
  if #entry == PLACEHOLDER_BYTES then return (struct.unpack(PLACEHOLDER, entry)) end
  local newest = 0
  for at = 1, #entry, SIGHTING_BYTES do
    local _, time = struct.unpack(SIGHTING_START, entry, at)
    newest = math.max(newest, time)
  end
  return newest
end
