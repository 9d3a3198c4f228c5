-- The join's rules: what each event under one impression id counts for. docs/join.md states them for users, and
-- files/joining.py applies the same ones to a file. Nothing here reads or writes Redis. Needs sightings.lua.

local function goes_first(one, other)
  if one.time ~= other.time then return one.time < other.time end
  if one.nameless ~= other.nameless then return one.nameless end
  if one.copy ~= other.copy then return other.copy end
  if one.weight ~= other.weight then return one.weight > other.weight end
  if one.combination ~= other.combination then return one.combination > other.combination end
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

-- The impressions that a click may belong to, by the ad that it names.
local function impressions_by_ad(runs)
  local by_ad = {[NO_AD] = {}}
  for _, run in ipairs(runs) do
    if not run.click then
      by_ad[run.ad] = by_ad[run.ad] or {}
      table.insert(by_ad[run.ad], run)
      table.insert(by_ad[NO_AD], run)
    end
  end
  return by_ad
end

-- Sets each click's `impression`, and each impression's `earned`, which is the click that counts for it.
-- A click cannot really come before its impression. If it seems to, by however much, its clock is wrong. That is only
-- a guess, so it gives way to a click within the window.
local function match_clicks(runs)
  local by_ad, guesses = impressions_by_ad(runs), {}
  for _, click in ipairs(runs) do
    if click.click then
      local within_window, later = {}, {}
      for _, impression in ipairs(by_ad[click.ad] or {}) do
        if gap(click, impression) <= math.max(click.window, impression.window) then
          within_window[#within_window + 1] = impression
        elseif impression.from > click.to then
          later[#later + 1] = impression
        end
      end
      click.impression = nearest_of_one_ad(click, within_window)
      if click.impression then
        click.impression.earned = click.impression.earned or click
      elseif #within_window == 0 then
        guesses[#guesses + 1] = {click, nearest_of_one_ad(click, later)}
      end
    end
  end
  for _, guess in ipairs(guesses) do
    local click, impression = guess[1], guess[2]
    if impression and not impression.earned then click.impression, impression.earned = impression, click end
  end
end

-- The outcome of a run's first event, the ad that it counts for and, for a click, its impression's combination.
local function first_verdict(run)
  local first, impression = run[1], run.impression
  local counted = first.late and UNCHECKED or COUNTED
  if not run.click then return counted, run.ad end
  if impression and impression.earned == run then return counted, impression.ad, impression[1].combination end
  if impression then return DUPLICATE, run.ad end
  if first.nameless or first.needs_impression then return ORPHAN, run.ad end
  return first.late and UNCHECKED or UNMATCHED, run.ad
end

-- Calls `pronounce(sighting, outcome, ad, combination)` for every event of the runs.
local function judge(runs, pronounce)
  match_clicks(runs)
  for _, run in ipairs(runs) do
    pronounce(run[1], first_verdict(run))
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
