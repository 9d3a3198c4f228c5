-- Counts events that carry an impression id.
--
-- Nearly every impression is new, so the worker folds them all in. This adds the clicks that find their impression
-- and takes back the impressions that were copies, by comparing what an id counts for before and after.

-- Notes that an event counts `amount` more times. Amounts that cancel leave no trace.
local function note(notes, ad, event, amount)
  local key = ad .. (event.click and event.to or '') .. ':' .. event.from
  notes[key] = notes[key] or {ad = ad, click = event.click, from = event.from, to = event.to, amount = 0}
  notes[key].amount = notes[key].amount + amount
end

local function note_counted(notes, sightings, window, amount)
  for _, each in ipairs(sightings) do
    if not each.click then note(notes, each.ad, each, amount) end
  end
  for impression, click in pairs((match_clicks(sightings, window))) do note(notes, impression.ad, click, amount) end
end

local function pack_correction(notes)
  local first, last, n, k = math.huge, 0, {0, 0, 0, 0}, {0, 0, 0, 0}
  for _, each in ipairs(notes) do first, last = math.min(first, each.from), math.max(last, each.to) end
  for _, each in ipairs(notes) do
    local sums = each.click and k or n
    for i, half_life in ipairs({math.huge, H1, H2, H3}) do
      sums[i] = sums[i] + each.amount * 0.5 ^ ((last - each.from) / half_life)
    end
  end
  return struct.pack(CHANGE, n[1], k[1], first, last, 0, n[2], n[3], n[4], k[2], k[3], k[4], 0, 0)
end

local function apply_corrections(by_ad, step)
  local ids, changes = {}, {}
  for ad, notes in pairs(by_ad) do
    -- An ad that was removed has no name here any more.
    local id = redis.call('HGET', JOIN_ADS, ad)
    if id then
      ids[#ids + 1], changes[#changes + 1] = id, pack_correction(notes)
      local impressions, clicks = struct.unpack('<dd', changes[#changes])
      for _, measure in ipairs(step.measures) do
        if measure.per then add_sample(measure, id, measure.per == 'click' and clicks or impressions, 0, 0, 0) end
      end
    end
    if #ids == 3000 then
      add_counts(ids, {''}, table.concat(changes), 1, step)
      ids, changes = {}, {}
    end
  end
  if #ids > 0 then add_counts(ids, {''}, table.concat(changes), 1, step) end
end

-- Returns the id's new entry, and for each arrival whether it was the first of its copies.
local function update_entry(entry, arrivals, horizon, step, corrections)
  local window, firsts, notes, sightings = step.join.window, {}, {}, read_sightings(entry)
  note_counted(notes, sightings, window, -1)
  for _, new in ipairs(read_sightings(arrivals)) do
    if not new.click then note(notes, new.ad, new, -1) end
    local copies = new.from >= horizon and add_sighting(sightings, new, window, step.limits.sightings)
    firsts[#firsts + 1] = copies == 0
    if copies then
      tally('skipped:duplicate', copies)
    elseif copies == false then
      tally('skipped:late', 1)
    else
      refuse('impression_id_overused', 1, redis.call('HGET', JOIN_ADS, new.ad) or '', step.limits)
    end
  end
  note_counted(notes, sightings, window, 1)
  for _, each in pairs(notes) do
    if each.amount ~= 0 then
      corrections[each.ad] = corrections[each.ad] or {}
      table.insert(corrections[each.ad], each)
    end
  end
  return pack_sightings(sightings), firsts
end

-- Folds the impressions in, and returns the references of the ads that there was no room for.
local function add_impressions(step, packed, at)
  local refused, names = {}, {}
  if #step.ids == 0 then return refused end
  local turned_away = add_counts(step.ids, step.campaigns, packed, at, step)
  add_samples(step, turned_away)
  at = at + #step.ids * CHANGE_BYTES
  for _, id in ipairs(step.ids) do
    local reference
    reference, at = struct.unpack('c8', packed, at)
    if turned_away[id] then
      refused[reference] = true
    else
      names[#names + 1] = reference
      names[#names + 1] = id
    end
  end
  if #names > 0 then redis.call('HSET', JOIN_ADS, unpack(names)) end
  return refused
end

-- Each of a measure's `values` is an event's position, from 0, and its stated exposure, n and value.
local function add_values(step, places, firsts)
  for _, measure in ipairs(step.measures) do
    for _, value in ipairs(measure.values) do
      local digest, turn, ad = unpack(places[value[1] + 1] or {})
      if digest and (not firsts[digest] or firsts[digest][turn]) then
        add_sample(measure, redis.call('HGET', JOIN_ADS, ad), value[2], value[3], value[4], 0)
      end
    end
  end
end

local function join_events(step, packed, at)
  local refused, horizon = add_impressions(step, packed, at), read_horizon()
  local any_refused, slot_ms = next(refused), math.ceil(step.join.window / 60)
  local digests, arrivals, slots, places, measured = {}, {}, {}, {}, #step.measures > 0
  at = at + #step.ids * (CHANGE_BYTES + 8)
  for row = 1, step.events do
    local digest, sighting
    digest, sighting, at = struct.unpack('c12c14', packed, at)
    if not (any_refused and refused[sighting:sub(7)]) then
      if not arrivals[digest] then digests[#digests + 1] = digest end
      arrivals[digest] = (arrivals[digest] or '') .. sighting
      if measured then places[row] = {digest, #arrivals[digest] / SIGHTING_BYTES, sighting:sub(7)} end
      local slot = math.floor(struct.unpack(SPAN, sighting) / 8 / slot_ms)
      local due = slots[slot] or {}
      slots[slot], due[#due + 1] = due, digest
    end
  end
  if #digests == 0 then return end

  local updates, corrections, firsts = {}, {}, {}
  for i, old in ipairs(redis.call('HMGET', JOIN, unpack(digests))) do
    local entry = arrivals[digests[i]]
    if old or #entry > SIGHTING_BYTES or struct.unpack(SPAN, entry) / 8 < horizon then
      entry, firsts[digests[i]] = update_entry(old or '', entry, horizon, step, corrections)
    end
    updates[2 * i - 1], updates[2 * i] = digests[i], entry
  end
  redis.call('HSET', JOIN, unpack(updates))
  for slot, due in pairs(slots) do schedule((slot + 1) * slot_ms, due) end
  apply_corrections(corrections, step)
  add_values(step, places, firsts)
  expire(horizon, step.join.window, 2 * step.events)
end
