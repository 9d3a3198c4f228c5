-- Matches retractions to clicks by their impression id, long after the join has forgotten that. CLICKED_IDS holds the
-- marks of each id. Which clicks they take back depends only on the marks, and not on the order in which those came.
-- Needs tally.lua, ads.lua, cells.lua, retract.lua, sightings.lua and expiry.lua, and the formats from store/marks.py.

local NO_DIGEST = string.rep('\0', DIGEST_BYTES)
local KEPT_UNTIL = '<I2'
-- Each search for ids to forget looks at this many, and at this many more for each id that was just changed.
local LEAST_SEARCHED, SEARCHED_PER_ID = 100, 4

local function today()
  return math.floor(redis.call('TIME')[1] / 86400)
end

-- A click that did not count has 0 `clicks`.
local function click_mark(sighting, clicks)
  return struct.pack(MARK, sighting.ad, sighting.time, A_CLICK, clicks, sighting.combination)
end

local function read_mark(packed)
  local ad, time, kind, clicks, combination = struct.unpack(MARK, packed)
  return {packed = packed, ad = ad, time = time, kind = kind, clicks = clicks, combination = combination}
end

local function read_marks(entry)
  local marks = {}
  for at = 1, #entry, STORED_MARK_BYTES do
    local mark = read_mark(entry:sub(at, at + MARK_BYTES - 1))
    mark.kept_until = struct.unpack(KEPT_UNTIL, entry, at + MARK_BYTES)
    marks[#marks + 1] = mark
  end
  return marks
end

local function save_marks(digest, marks)
  local parts = {}
  for i, mark in ipairs(marks) do parts[i] = mark.packed .. struct.pack(KEPT_UNTIL, mark.kept_until) end
  save_or_delete(CLICKED_IDS, digest, parts)
end

local function is_earlier(one, other)
  if one.time ~= other.time then return one.time < other.time end
  return bytewise_after(other.packed, one.packed)
end

-- The earliest counted click of the retraction's ad, or else the retraction itself, which stands in for an unknown one.
-- It is nil if the click is known and did not count, or if nothing tells the ad.
local function target_of(retraction, marks)
  local found, may_stand_in = nil, retraction.ad ~= NO_AD
  for _, mark in ipairs(marks) do
    if mark.kind == A_CLICK and (mark.ad == retraction.ad or mark.ad == NO_AD or retraction.ad == NO_AD) then
      may_stand_in = false
      if mark.clicks > 0 then
        if found and found.ad ~= mark.ad then return nil end
        if not found or is_earlier(mark, found) then found = mark end
      end
    end
  end
  return found or (may_stand_in and retraction or nil)
end

-- The marks whose ad, time and cell lose clicks, by their bytes.
-- Also tallies the retractions that take nothing, times `sign`.
local function targets_of(marks, sign)
  local targets = {}
  for _, mark in ipairs(marks) do
    if mark.kind ~= A_CLICK then
      local target = target_of(mark, marks)
      if not target then
        tally('skipped:orphan:retraction', sign)
      elseif targets[target.packed] then
        tally('skipped:duplicate:retraction', sign)
      else
        targets[target.packed] = target
      end
    end
  end
  return targets
end

-- Of the retractions with one id and one ad, only the earliest is kept.
local function add_retraction(marks, new, job)
  new.kept_until = job.today + RETRACTION_MEMORY_DAYS
  for i, mark in ipairs(marks) do
    if mark.kind ~= A_CLICK and mark.ad == new.ad then
      tally('skipped:duplicate:retraction', 1)
      if is_earlier(new, mark) then marks[i] = new end
      return
    end
  end
  marks[#marks + 1] = new
end

local function apply_mark(marks, change, job)
  local new = read_mark(change.packed)
  if new.kind ~= A_CLICK then return add_retraction(marks, new, job) end
  if change.is_undone then
    for i, mark in ipairs(marks) do
      if mark.packed == new.packed then return table.remove(marks, i) end
    end
  elseif #marks < job.limits.copies and (#marks > 0 or job.has_room) then
    new.kept_until = job.today + CLICK_MEMORY_DAYS
    marks[#marks + 1] = new
  end
end

-- Adds the mark to `retractions`, in the form that `retract` takes, unless its ad was removed.
local function list_retraction(retractions, mark, sign, names)
  local id = names[mark.ad] or redis.call('HGET', JOIN_ADS, mark.ad)
  if not id then return end
  local kind = mark.kind == A_CLICK and RETRACTION_AT_TIME or mark.kind
  table.insert(retractions, {id = id, combination = mark.combination, time = mark.time, kind = kind, clicks = sign * mark.clicks})
end

-- Goes on through the hash, and deletes the ids whose marks have all run out.
local function forget_clicked_ids(changed)
  if redis.call('EXISTS', CLICKED_IDS) == 0 then return end
  local cursor = redis.call('HGET', META, 'clicked_ids_cursor') or '0'
  local reply = redis.call('HSCAN', CLICKED_IDS, cursor, 'COUNT', LEAST_SEARCHED + SEARCHED_PER_ID * changed)
  redis.call('HSET', META, 'clicked_ids_cursor', reply[1])
  local page, now = reply[2], today()
  for i = 1, #page, 2 do
    local kept_until = 0
    for at = MARK_BYTES + 1, #page[i + 1], STORED_MARK_BYTES do
      kept_until = math.max(kept_until, (struct.unpack(KEPT_UNTIL, page[i + 1], at)))
    end
    if kept_until < now then redis.call('HDEL', CLICKED_IDS, page[i]) end
  end
end

-- Each change has an id's `digest`, a `packed` mark, and `is_undone` if the join no longer counts that click.
-- `names` has ads' ids by their references. Returns two lists for `retract`: the clicks to give back, and those to take.
local function note_marks(changes, names, step)
  local released, claimed, by_digest = {}, {}, {}
  if #changes == 0 then return released, claimed end
  for _, change in ipairs(changes) do add_to_group(by_digest, change.digest, change) end
  local job = {today = today(), limits = step.limits, has_room = redis.call('HLEN', CLICKED_IDS) < step.join.max_ids}

  for digest, own in pairs(by_digest) do
    local marks = read_marks(redis.call('HGET', CLICKED_IDS, digest) or '')
    local before = targets_of(marks, -1)
    for _, change in ipairs(own) do apply_mark(marks, change, job) end
    local after = targets_of(marks, 1)
    save_marks(digest, marks)
    for packed, mark in pairs(before) do
      if not after[packed] then list_retraction(released, mark, -1, names) end
    end
    for packed, mark in pairs(after) do
      if not before[packed] then list_retraction(claimed, mark, 1, names) end
    end
  end
  forget_clicked_ids(#changes)
  return released, claimed
end

-- The references of the step's `ids` follow the header, and then each retraction's digest and mark.
local function take_retractions(step, packed, at)
  name_combinations(step.combinations)
  local names, changes, without_id = {}, {}, {}
  for _, id in ipairs(step.ids) do
    names[packed:sub(at, at + #NO_AD - 1)] = id
    at = at + #NO_AD
  end
  while at <= #packed do
    local digest, mark
    digest, mark, at = struct.unpack('c' .. DIGEST_BYTES .. 'c' .. MARK_BYTES, packed, at)
    if digest == NO_DIGEST then
      list_retraction(without_id, read_mark(mark), 1, names)
    else
      changes[#changes + 1] = {digest = digest, packed = mark}
    end
  end
  local released, claimed = note_marks(changes, names, step)
  for _, retractions in ipairs({released, claimed, without_id}) do retract(retractions, step) end
end
