-- Counts events that carry an impression id. store/encoding.py describes the step.
--
-- Nearly every impression is new, so the worker has folded them all into the step's counts, and an impression whose id
-- is unknown only needs storing. Every other event is judged with all that is known of its id, and the counts are
-- corrected wherever a verdict differs from the stored one.
-- Needs tally.lua, ads.lua, cells.lua, measures.lua, retract.lua, sightings.lua, clicked_ids.lua,
-- verdicts.lua and expiry.lua.

local ROW, ROW_BYTES = 'c' .. DIGEST_BYTES .. 'c' .. SIGHTING_BYTES, DIGEST_BYTES + SIGHTING_BYTES
local COUNTS = {[COUNTED] = true, [UNMATCHED] = true, [UNCHECKED] = true}
local TALLIES = {
  [UNMATCHED] = 'counted:unmatched',
  [UNCHECKED] = 'counted:unchecked',
  [DUPLICATE] = 'skipped:duplicate',
  [ORPHAN] = 'skipped:orphan',
}

-- Adds the step's counts. Returns the ads' ids by reference, and the references of the ads that found no room.
local function add_folded(step, packed, at)
  local names, refused, fields = {}, {}, {}
  if #step.ids == 0 then return names, refused end
  local turned_away = add_counts(step.ids, step.campaigns, packed, at, step.buckets, step)
  add_samples(step, turned_away)
  at = at + #step.ids * CHANGE_BYTES
  for _, id in ipairs(step.ids) do
    local reference
    reference, at = struct.unpack('c8', packed, at)
    if turned_away[id] then
      refused[reference] = true
    else
      names[reference] = id
      fields[#fields + 1] = reference
      fields[#fields + 1] = id
    end
  end
  if #fields > 0 then redis.call('HSET', JOIN_ADS, unpack(fields)) end
  return names, refused
end

-- False for an ad that was removed, or that the join has never counted for.
local function ad_id(job, reference)
  if job.names[reference] == nil then job.names[reference] = redis.call('HGET', JOIN_ADS, reference) end
  return job.names[reference]
end

-- Sets an event aside to be judged.
local function arrive(job, digest, packed_sighting, row)
  local sighting = read_sighting(packed_sighting, 1)
  if job.refused[sighting.ad] then
    job.feeds_nothing[row] = true
    -- It was tallied with its ad's counts, unless it is a click that waits for its impression.
    if not sighting.needs_impression then return end
  end
  sighting.row = row
  if not job.arrivals[digest] then
    job.arrivals[digest] = {}
    job.digests[#job.digests + 1] = digest
  end
  table.insert(job.arrivals[digest], sighting)
end

local function row_at(job, row)
  return job.first_row_at + (row - 1) * ROW_BYTES
end

local function arrive_rows(job, first_row, last_row)
  for row = first_row, last_row do
    local digest, sighting = struct.unpack(ROW, job.packed, row_at(job, row))
    arrive(job, digest, sighting, row)
  end
end

-- An id whose events are older than the watermark is kept as if they were on time, so that copies are still noticed.
local function first_due(job, time)
  return slot_end(math.max(time, job.watermark), job.step.join)
end

-- The fast way, for impressions of one time slot that no other event of the step shares an id with.
local function store_lone_impressions(job, first_row, count, time)
  -- One call reads each row's digest and sighting in turn, as HSET takes them.
  local fields = {struct.unpack(ROW:rep(count), job.packed, row_at(job, first_row))}
  local digests = {}
  for i = 1, count do digests[i] = fields[2 * i - 1] end

  local entries = redis.call('HMGET', OPEN_IDS, unpack(digests))
  for i = count, 1, -1 do
    if entries[i] then
      arrive(job, digests[i], fields[2 * i], first_row + i - 1)
      -- A known id keeps its entry for now, and is listed already.
      fields[2 * i] = entries[i]
      table.remove(digests, i)
    end
  end
  redis.call('HSET', OPEN_IDS, unpack(fields, 1, 2 * count))
  list_group(first_due(job, time), digests)
end

local function correct(job, sighting, sign)
  local id = ad_id(job, sighting.ad)
  if not id then return end
  local time, weight, combination = sighting.time, sighting.weight, sighting.combination
  if sighting.click and sign < 0 and job.has_retractions then
    table.insert(job.undone_clicks, {id = id, combination = combination, time = time, kind = A_CLICK, clicks = weight})
  else
    table.insert(sign > 0 and job.additions or job.removals, {id, sighting.click, time, sign * weight, combination})
  end
  if sighting.click and job.step.remembers_clicks then
    table.insert(job.marks, {digest = job.digest, packed = click_mark(sighting, weight), is_undone = sign < 0})
  end
end

local function tally_outcome(sighting, sign)
  local field = TALLIES[sighting.outcome]
  if field then tally(field .. (sighting.click and ':click' or ':impression'), sign * sighting.events) end
end

-- Gives a sighting its verdict, undoing the one that it had.
local function pronounce(job, sighting, outcome, ad, combination)
  combination = combination or sighting.combination
  local did_count = COUNTS[sighting.outcome]
  if sighting.click and COUNTS[outcome] and not did_count and not ad_id(job, ad) then outcome = ORPHAN end
  local moves = sighting.ad ~= ad or sighting.combination ~= combination
  if sighting.outcome == outcome and not moves then return end
  local counts_change = did_count ~= COUNTS[outcome] or moves

  tally_outcome(sighting, -1)
  if counts_change and did_count then correct(job, sighting, -1) end
  sighting.outcome, sighting.ad, sighting.combination = outcome, ad, combination
  tally_outcome(sighting, 1)
  if counts_change and COUNTS[outcome] then correct(job, sighting, 1) end
  if outcome == ORPHAN and job.step.remembers_clicks then
    table.insert(job.marks, {digest = job.digest, packed = click_mark(sighting, 0)})
  end
end

-- Of an event and its copies, only the one that arrived first feeds the measures.
local function note_copies(job, runs)
  for _, run in ipairs(runs) do
    local known_before = false
    for _, each in ipairs(run) do known_before = known_before or not each.row end
    for i, each in ipairs(run) do
      if each.row and (i > 1 or known_before) then job.feeds_nothing[each.row] = true end
    end
  end
end

-- Judges an id's new events together with its stored entry. Returns the new entry, and the time of the newest event.
local function update_entry(job, entry, arrivals)
  local join, limits = job.step.join, job.step.limits
  local newest = newest_time(entry)
  for _, each in ipairs(arrivals) do newest = math.max(newest, each.time) end
  if #entry == PLACEHOLDER_BYTES then
    judge_without_id(arrivals, job.pronounce)
    return struct.pack(PLACEHOLDER, newest), newest
  end

  local sightings, others
  if #entry / SIGHTING_BYTES + #arrivals > limits.sightings then
    sightings, others = read_entry(entry), ''
  else
    sightings, others = read_affected(entry, arrivals)
  end
  for _, each in ipairs(arrivals) do
    each.late = newest < job.late_before
    sightings[#sightings + 1] = each
  end
  local runs, reach = find_runs(sightings), join.window + join.lateness
  local crowded = #sightings >= limits.copies
  if crowded and is_placeholder(runs, reach, limits) then
    judge_without_id(sightings, job.pronounce)
    judge_without_id(read_entry(others), job.pronounce)
    return struct.pack(PLACEHOLDER, newest), newest
  end
  judge(runs, job.pronounce)
  if #job.step.measures > 0 then note_copies(job, runs) end
  return others .. pack_entry(crowded and worth_keeping(runs, newest - reach, limits) or sightings), newest
end

-- Says when the id is forgotten. Clicks that come before their impression may have been timed by a wrong clock, so they
-- wait as if they were as late as can be. Such an id is listed alone, and is moved when the impression comes.
local function schedule(job, digest, is_new, newest, opened)
  local has_impression, join = false, job.step.join
  for _, each in ipairs(job.arrivals[digest]) do has_impression = has_impression or not each.click end
  local due, latest_due = first_due(job, newest), first_due(job, job.step.latest_click)
  if not is_new then
    if has_impression then redis.call('ZADD', OPEN_IDS_DUE, 'XX', whole(due), cmsgpack.pack({digest})) end
  elseif not has_impression and latest_due > due + join.lateness then
    list_group(latest_due, {digest})
  else
    add_to_group(opened, due, digest)
  end
end

local function judge_arrivals(job)
  if #job.digests == 0 then return end
  local fields, opened = {}, {}
  for i, old in ipairs(redis.call('HMGET', OPEN_IDS, unpack(job.digests))) do
    local digest = job.digests[i]
    job.digest = digest
    local entry, newest = update_entry(job, old or '', job.arrivals[digest])
    fields[2 * i - 1] = digest
    fields[2 * i] = entry
    schedule(job, digest, not old, newest, opened)
  end
  redis.call('HSET', OPEN_IDS, unpack(fields))
  list_groups(opened)
end

-- Each correction is an ad's id, whether it is about clicks, a time, the amount to add, and a combination.
local function apply_corrections(corrections, step)
  for first = 1, #corrections, MOST_ADS_AT_ONCE do
    local ids, changes, cell_ids, cell_changes = {}, {}, {}, {}
    for i = first, math.min(first + MOST_ADS_AT_ONCE - 1, #corrections) do
      local id, click, time, amount, combination = unpack(corrections[i])
      ids[#ids + 1] = id
      changes[#ids] = pack_correction(time, click and 0 or amount, click and amount or 0)
      if combination > 0 then
        cell_ids[#cell_ids + 1] = cell_id(combination, id)
        cell_changes[#cell_ids] = changes[#ids]
      end
      for _, measure in ipairs(step.measures) do
        if measure.per == (click and 'click' or 'impression') then add_sample(measure, id, amount, 0, 0, 0) end
      end
    end
    add_counts(ids, {''}, table.concat(changes), 1, {}, step)
    add_cells(cell_ids, table.concat(cell_changes), 1, {}, step)
  end
end

-- Each of a measure's `values` is an event's row, from 0, and its stated exposure, n and value.
local function add_values(job)
  for _, measure in ipairs(job.step.measures) do
    for _, value in ipairs(measure.values) do
      local row = value[1] + 1
      if not job.feeds_nothing[row] then
        local reference = struct.unpack(SIGHTING, job.packed, row_at(job, row) + DIGEST_BYTES)
        add_sample(measure, job.names[reference], value[2], value[3], value[4], 0)
      end
    end
  end
end

local function join_events(step, packed, at)
  local names, refused = add_folded(step, packed, at)
  local forgotten = read_time('forgotten')
  local job = {
    step = step, packed = packed, first_row_at = at + #step.ids * (CHANGE_BYTES + 8),
    names = names, refused = refused,
    watermark = read_time('watermark'),
    -- An event from before this time may be a copy of one that is forgotten.
    late_before = forgotten > 0 and forgotten + step.join.window or 0,
    digests = {}, arrivals = {}, additions = {}, removals = {}, feeds_nothing = {},
    has_retractions = redis.call('EXISTS', RETRACTED, WAITING) > 0, marks = {}, undone_clicks = {},
  }
  job.pronounce = function(...) pronounce(job, ...) end
  if step.cells then add_folded_cells(step, packed, row_at(job, step.events + 1)) end

  local row = 1
  for _, group in ipairs(step.lone_impressions) do
    local earliest, count = unpack(group)
    if earliest < job.late_before or next(refused) then
      arrive_rows(job, row, row + count - 1)
    else
      store_lone_impressions(job, row, count, earliest)
    end
    row = row + count
  end
  arrive_rows(job, row, step.events)
  judge_arrivals(job)
  local released, claimed = note_marks(job.marks, names, step)
  -- All that adds goes first, since a count stops at 0.
  apply_corrections(job.additions, step)
  retract(released, step)
  apply_corrections(job.removals, step)
  retract(job.undone_clicks, step)
  retract(claimed, step)
  add_values(job)
  expire(step.join, 2 * step.events)
end
