-- What is known of one impression id: its sightings, and which of them count. docs/events.md has the rules.

-- A sighting is an impression or a click with all its copies: (first time * 8 + flags) and the ad's reference,
-- then, if the copies differ in time, how much later the last one is.
local SIGHTING, SIGHTING_BYTES, SPAN = '<I6c8', 14, '<I6'
local IS_CLICK, HAS_SPAN = 1, 2
local NO_AD = string.rep('\0', 8)

local function read_sightings(packed)
  local sightings, at = {}, 1
  while at <= #packed do
    local head, ad, span
    head, ad, at = struct.unpack(SIGHTING, packed, at)
    local flags = head % 8
    if flags >= HAS_SPAN then span, at = struct.unpack(SPAN, packed, at) end
    local from = (head - flags) / 8
    sightings[#sightings + 1] = {ad = ad, click = flags % 2 == IS_CLICK, from = from, to = from + (span or 0)}
  end
  return sightings
end

local function pack_sightings(sightings)
  local parts = {}
  for i, each in ipairs(sightings) do
    local head, span = each.from * 8 + (each.click and IS_CLICK or 0), each.to - each.from
    parts[i] = span == 0 and struct.pack(SIGHTING, head, each.ad)
      or struct.pack(SIGHTING, head + HAS_SPAN, each.ad) .. struct.pack(SPAN, span)
  end
  return table.concat(parts)
end

local function gap(one, other)
  return math.max(one.from - other.to, other.from - one.to, 0)
end

-- Adds `new`, merged with its copies. Returns how many sightings it swallowed, or nil if there is no room.
local function add_sighting(sightings, new, window, most)
  local copies = 0
  for i = #sightings, 1, -1 do
    local old = sightings[i]
    if old.ad == new.ad and old.click == new.click and gap(old, new) <= window then
      new.from, new.to, copies = math.min(old.from, new.from), math.max(old.to, new.to), copies + 1
      table.remove(sightings, i)
    end
  end
  if #sightings >= most then return nil end
  sightings[#sightings + 1] = new
  return copies
end

local function nearest_impression(click, impressions, window)
  local best, best_gap
  for _, impression in ipairs(impressions) do
    local distance = gap(click, impression)
    if distance <= window then
      if best and best.ad ~= impression.ad then return nil end
      if not best or distance < best_gap or (distance == best_gap and impression.from < best.from) then
        best, best_gap = impression, distance
      end
    end
  end
  return best
end

-- The click that each impression earned; then the clicks without an impression, and those that came second.
local function match_clicks(sightings, window)
  local candidates, earned, orphans, repeats = {[NO_AD] = {}}, {}, 0, 0
  for _, each in ipairs(sightings) do
    if not each.click then
      candidates[each.ad] = candidates[each.ad] or {}
      table.insert(candidates[each.ad], each)
      table.insert(candidates[NO_AD], each)
    end
  end
  for _, click in ipairs(sightings) do
    if click.click then
      local impression = nearest_impression(click, candidates[click.ad] or {}, window)
      local rival = earned[impression]
      if not impression then orphans = orphans + 1 end
      if rival then repeats = repeats + 1 end
      if impression and (not rival or click.from < rival.from) then earned[impression] = click end
    end
  end
  return earned, orphans, repeats
end
