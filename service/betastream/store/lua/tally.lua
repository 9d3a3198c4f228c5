-- The shard's totals and its list of rejected records. Needs no other file.
-- Tallies gather here during a script, which must end with save_tallies.

local tallies = {}

local function tally(field, amount)
  tallies[field] = (tallies[field] or 0) + amount
end

-- Lua prints large numbers with an exponent, and HINCRBY can overflow; neither may stop a script halfway.
local function whole(number)
  return string.format('%.0f', number)
end

local function add_to_group(groups, key, member)
  local group = groups[key] or {}
  groups[key], group[#group + 1] = group, member
end

local function save_tallies()
  for field, amount in pairs(tallies) do
    if amount ~= 0 then redis.call('HINCRBYFLOAT', TOTALS, field, whole(amount)) end
  end
end

local function keep_reject(entry, limits)
  redis.call('LPUSH', REJECTS, entry)
  redis.call('LTRIM', REJECTS, 0, limits.rejects - 1)
end

-- Counts events that the store itself turns away, and lists one id for each reason.
local function refuse(reason, events, id, limits)
  if not tallies['rejected:' .. reason] then keep_reject(cjson.encode({reason = reason, sample = id}), limits) end
  tally('rejected:' .. reason, events)
end
