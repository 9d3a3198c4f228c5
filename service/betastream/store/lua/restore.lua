-- Puts open impression ids back, from an export or an older format. Needs sightings.lua and expiry.lua.

-- Several exported shards may each know the same id, and an export may list an entry twice.
local function restore_entry(digest, entry, join, opened)
  local old = redis.call('HGET', OPEN_IDS, digest)
  if not old then
    add_to_group(opened, slot_end(newest_time(entry), join), digest)
  elseif #old == PLACEHOLDER_BYTES or old:find(entry, 1, true) then
    return
  elseif #entry ~= PLACEHOLDER_BYTES then
    entry = old .. entry
  end
  redis.call('HSET', OPEN_IDS, digest, entry)
end
