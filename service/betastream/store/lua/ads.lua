-- Adds folded counts to the ads' records.

-- impressions, clicks, first, last, campaign time, three recent impressions, three recent clicks
local RECORD = '<ddddddddddd'
local NAMED_RECORD = RECORD .. 'c0'
-- A change is a record followed by its campaign's index, from 0, and its number of events.
local CHANGE, CHANGE_BYTES = '<ddddddddddddd', RECORD_BYTES + 16
-- Lua's unpack takes fewer than 8,000 values, and each ad needs two.
local MOST_ADS_AT_ONCE = 3000

-- The change that adds one event's impressions and clicks, or takes them back if they are negative.
local function pack_correction(time, n, k)
  return struct.pack(CHANGE, n, k, time, time, 0, n, n, n, k, k, k, 0, 0)
end

-- Lua's own > follows the server's locale.
local function bytewise_after(one, other)
  if one == other then return false end
  for i = 1, #one do
    local a, b = one:byte(i), other:byte(i) or -1
    if a ~= b then return a > b end
  end
  return false
end

-- The campaigns among `names` for which there is no room.
local function admit_campaigns(names, limits)
  local refused, known = {}, redis.call('SMISMEMBER', CAMPAIGNS, unpack(names))
  for i, name in ipairs(names) do
    if known[i] == 0 and name ~= '' then
      if redis.call('SCARD', CAMPAIGNS) < limits.campaigns then
        redis.call('SADD', CAMPAIGNS, name)
      else
        refused[name] = true
      end
    end
  end
  return refused
end

-- `changes` holds one change for each of `ids`, from byte `at`. Only corrections may repeat an id.
-- Returns the set of ids that there was no room for.
local function add_counts(ids, campaigns, changes, at, step)
  local read, write, sub, max = struct.unpack, struct.pack, string.sub, math.max
  local limits, turned_away = step.limits, {}
  local refused = admit_campaigns(campaigns, limits)
  local room = limits.ads - redis.call('HLEN', ADS)
  local records = redis.call('HMGET', ADS, unpack(ids))
  local updates, count, impressions, clicks = {}, 0, 0, 0
  local corrected = {}

  for i = 1, #ids do
    local n, k, first, last, named, n1, n2, n3, k1, k2, k3, index, events = read(CHANGE, changes, at)
    local place = events == 0 and corrected[ids[i]]
    local campaign, old = campaigns[index + 1], place and updates[place] or records[i]
    at = at + CHANGE_BYTES
    if not old and room <= 0 then
      refuse('too_many_ads', events, ids[i], limits)
      turned_away[ids[i]] = true
    else
      if refused[campaign] then
        refuse('too_many_campaigns', events, campaign, limits)
        campaign, named = '', 0
      end
      impressions, clicks = impressions + n, clicks + k
      if old then
        local N, K, FIRST, LAST, NAMED, N1, N2, N3, K1, K2, K3 = read(RECORD, old)
        n, k = n + N, k + K
        if first == 0 or (FIRST > 0 and FIRST < first) then first = FIRST end
        -- The side with the older last event decays to the newer, so the order of arrival does not matter.
        local age = last - LAST
        if age < 0 then
          last, age = LAST, -age
          n1, n2, n3, k1, k2, k3, N1, N2, N3, K1, K2, K3 = N1, N2, N3, K1, K2, K3, n1, n2, n3, k1, k2, k3
        end
        local d1, d2, d3 = 0.5 ^ (age / H1), 0.5 ^ (age / H2), 0.5 ^ (age / H3)
        n1, n2, n3, k1, k2, k3 = n1 + N1 * d1, n2 + N2 * d2, n3 + N3 * d3, k1 + K1 * d1, k2 + K2 * d2, k3 + K3 * d3
        if campaign == '' or named <= NAMED then
          local kept = sub(old, RECORD_BYTES + 1)
          if named < NAMED or not bytewise_after(campaign, kept) then campaign, named = kept, NAMED end
        end
      else
        room = room - 1
      end
      -- A change without events is the join's correction, which can take from an ad that was reset meanwhile.
      if events == 0 then
        if n < 0 then impressions, n = impressions - n, 0 end
        if k < 0 then clicks, k = clicks - k, 0 end
        n1, n2, n3, k1, k2, k3 = max(n1, 0), max(n2, 0), max(n3, 0), max(k1, 0), max(k2, 0), max(k3, 0)
      end
      if not place then
        updates[count + 1] = ids[i]
        count = count + 2
        place = count
        if events == 0 then corrected[ids[i]] = place end
      end
      updates[place] = write(NAMED_RECORD, n, k, first, last, named, n1, n2, n3, k1, k2, k3, campaign)
    end
  end

  if count > 0 then redis.call('HSET', ADS, unpack(updates)) end
  tally('impressions', impressions)
  tally('clicks', clicks)
  return turned_away
end
