-- Adds changes to cells, which are records like those of ads. Needs ads.lua.

local function cell_id(combination, ad_id)
  return string.format('%0' .. REFERENCE_DIGITS .. 'x', combination) .. ad_id
end

-- Lists a new cell under its ad. False if the ad does not exist, or has as many cells as it may.
local function admit_cell(id, limits)
  local reference, ad_id = id:sub(1, REFERENCE_DIGITS), id:sub(REFERENCE_DIGITS + 1)
  local listed = redis.call('HGET', AD_CELLS, ad_id)
  if not listed and redis.call('HEXISTS', ADS, ad_id) == 0 then return false end
  if listed and #listed >= REFERENCE_DIGITS * limits.cells_per_ad then return false end
  redis.call('HSET', AD_CELLS, ad_id, (listed or '') .. reference)
  return true
end

-- The arguments are those of add_counts.
local function add_cells(ids, changes, at, buckets, step)
  if #ids == 0 then return end
  local room = step.limits.cells - redis.call('HLEN', CELLS)
  local function admit(id)
    if room <= 0 or not admit_cell(id, step.limits) then return false end
    room = room - 1
    return true
  end
  local cells = {records = CELLS, buckets = CELL_BUCKETS, admit = admit, refused_campaigns = {}, clicked = step.clicked_cells}
  add_changes(cells, ids, {''}, changes, at, buckets, step)
end

local function name_combinations(names)
  for reference, name in pairs(names) do redis.call('HSETNX', COMBINATIONS, reference, name) end
end

-- `step.cells` has the `ids` and `buckets` of the changes from byte `at`, and the names of their `combinations`.
local function add_folded_cells(step, packed, at)
  name_combinations(step.cells.combinations)
  add_cells(step.cells.ids, packed, at, step.cells.buckets, step)
end
