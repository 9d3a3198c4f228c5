-- The join's rules: what each event under one impression id counts for. docs/events.md states them for users, and
-- files/joining.py applies the same ones to a file. Nothing here reads or writes Redis. Needs sightings.lua.

local function goes_first(one, other)
  if one.time ~= other.time then return one.time < other.time end
  if one.copy ~= other.copy then return other.copy end
  if one.weight ~= other.weight then return one.weight > other.weight end
  return (one.row or 0) < (other.row or 0)
end

-- A run is an event and its copies: the same ad and kind, each within the window of the one before.
-- Each event keeps the window under which it arrived, so that changing the setting overturns no verdict.
local function find_runs(sightings)
  table.sort(sightings, goes_first)
  local runs, open_impressions, open_clicks = {}, {}, {}
  for _, each in ipairs(sightings) do
    local open, ad = each.click and open_clicks or open_impressions, each.nameless and NO_AD or each.ad
    local run = open[ad]
    if run and (each.copy or each.time - run.to <= math.max(run.window, each.window)) then
      run[#run + 1] = each
      run.to, run.window = each.time, math.max(run.window, each.window)
    else
      run = {each, ad = ad, click = each.click, from = each.time, to = each.time, window = each.window}
      runs[#runs + 1], open[ad] = run, run
    end
  end
  return runs
end

local function gap(one, other)
  return math.max(one.from - other.to, other.from - one.to, 0)
end

-- The nearest of `impressions`, or nil if there is none or they name several ads.
local function nearest_of_one_ad(click, impressions)
  local nearest = impressions[1]
  for _, impression in ipairs(impressions) do
    if impression.ad ~= nearest.ad then return nil end
    if gap(click, impression) < gap(click, nearest) then nearest = impression end
  end
  return nearest
end

-- A click cannot really come before its impression. If it seems to, by however much, its clock is wrong.
local function find_impression(click, runs)
  local within_window, later = {}, {}
  for _, run in ipairs(runs) do
    if not run.click and (run.ad == click.ad or click.ad == NO_AD) then
      if gap(click, run) <= math.max(click.window, run.window) then
        within_window[#within_window + 1] = run
      elseif run.from > click.to then
        later[#later + 1] = run
      end
    end
  end
  return nearest_of_one_ad(click, #within_window > 0 and within_window or later)
end

-- The outcome of a run's first event, and the ad that it counts for.
local function first_verdict(run, runs)
  local first = run[1]
  local counted = first.late and UNCHECKED or COUNTED
  if not run.click then return counted, run.ad end

  local impression = find_impression(run, runs)
  if impression then
    if impression.clicked then return DUPLICATE, run.ad end
    impression.clicked = true
    return counted, impression.ad
  end
  if first.nameless then return ORPHAN, NO_AD end
  if first.late then return UNCHECKED, run.ad end
  return first.needs_impression and ORPHAN or UNMATCHED, run.ad
end

-- Calls `pronounce(sighting, outcome, ad)` for every event of the runs.
local function judge(runs, pronounce)
  for _, run in ipairs(runs) do
    pronounce(run[1], first_verdict(run, runs))
    for i = 2, #run do
      run[i].copy = true
      pronounce(run[i], DUPLICATE, run.ad)
    end
  end
end

-- The same for the events of an id that is a placeholder, and so says nothing about them.
local function judge_without_id(sightings, pronounce)
  for _, each in ipairs(sightings) do
    if each.nameless then pronounce(each, ORPHAN, NO_AD) else pronounce(each, COUNTED, each.ad) end
  end
end

-- Whether the id has more impressions of one ad than retries explain, or more events than one page brings.
local function is_placeholder(runs, reach, limits)
  local times = {}
  for _, run in ipairs(runs) do
    if not run.click and #run >= limits.copies then return true end
    for i = 1, math.min(#run, limits.copies) do times[#times + 1] = run[i].time end
  end
  if #times <= limits.sightings then return false end
  table.sort(times)
  for i = limits.sightings + 1, #times do
    if times[i] - times[i - limits.sightings] <= reach then return true end
  end
  return false
end

-- The sightings to store once they are judged. Endless copies of a click are summed up in the last one kept,
-- and an id that is reused for ever drops the runs that no event can reach any more.
local function worth_keeping(runs, oldest_reachable, limits)
  local kept, total = {}, 0
  for _, run in ipairs(runs) do total = total + math.min(#run, limits.copies) end
  for _, run in ipairs(runs) do
    if total <= limits.sightings or run.to >= oldest_reachable then
      for i, each in ipairs(run) do
        if i <= limits.copies then
          kept[#kept + 1] = each
        else
          local sum = kept[#kept]
          sum.time = each.time
          sum.weight = math.min(sum.weight + each.weight, MOST_WEIGHT)
          sum.events = math.min(sum.events + each.events, MOST_EVENTS)
        end
      end
    end
  end
  return kept
end
