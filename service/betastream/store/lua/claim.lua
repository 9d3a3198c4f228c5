-- Gives each event id to the first event that claims it. store/event_ids.py calls it.
-- ARGV holds a generation's seconds and its most ids, and then the keys and their places, of 12 bytes each.
-- Ids are forgotten a generation at a time: EVENT_IDS becomes EVENT_IDS_BEFORE, and what that held is deleted.
-- Returns the positions, from 0, of the events whose id belongs to another. Needs no other file.
local BEGUN = 'begun'
local seconds, most = tonumber(ARGV[1]), tonumber(ARGV[2])

local function pieces_of(packed)
  local pieces = {}
  for at = 1, #packed, DIGEST_BYTES do pieces[#pieces + 1] = packed:sub(at, at + DIGEST_BYTES - 1) end
  return pieces
end

local keys, places = pieces_of(ARGV[3]), pieces_of(ARGV[4])
local now = tonumber(redis.call('TIME')[1])
local begun = tonumber(redis.call('HGET', EVENT_IDS, BEGUN))
-- An export that holds the store may be halfway through these keys.
local is_due = begun and (now - begun > seconds or redis.call('HLEN', EVENT_IDS) > most)
if is_due and redis.call('EXISTS', HOLD) == 0 then
  redis.call('UNLINK', EVENT_IDS_BEFORE)
  redis.call('RENAME', EVENT_IDS, EVENT_IDS_BEFORE)
end
redis.call('HSETNX', EVENT_IDS, BEGUN, now)

local recent = redis.call('HMGET', EVENT_IDS, unpack(keys))
local earlier = redis.call('HMGET', EVENT_IDS_BEFORE, unpack(keys))
local claimed, fields, copies = {}, {}, {}
for i, key in ipairs(keys) do
  local owner = recent[i] or earlier[i] or claimed[key]
  if not owner then
    claimed[key] = places[i]
    fields[#fields + 1] = key
    fields[#fields + 1] = places[i]
  elseif owner ~= places[i] then
    copies[#copies + 1] = i - 1
  end
end
if #fields > 0 then redis.call('HSET', EVENT_IDS, unpack(fields)) end
return copies
