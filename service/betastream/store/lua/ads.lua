-- Adds changes to the records of ads, or of cells. counts/merge.py does the same in Python.
-- Needs tally.lua, calendar.lua and history.lua, and from store/byte_formats.py the format RECORD. FIELDS in
-- counts/record.py gives the order of the numbers below.

local NAMED_RECORD = RECORD .. 'c0'
-- A change is a record followed by its campaign's index, from 0, and its number of events.
local CHANGE, CHANGE_BYTES = RECORD .. 'dd', RECORD_BYTES + 16
-- Lua's unpack takes fewer than 8,000 values, and each ad needs two.
local MOST_ADS_AT_ONCE = 3000
-- Two of the ways in which history.lua takes a change.
local NO_BUCKETS = {{}, {}}
local IN_HOUR = remembering(function(hour) return {hour = hour} end)

-- The change that adds one event's `n` impressions and `k` clicks, or takes them back if they are negative.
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

-- Adds new campaigns while there is room. Returns the set of those among `names` that found none.
local function admit_campaigns(names, limits)
  local refused = {}
  local known = redis.call('SMISMEMBER', CAMPAIGNS, unpack(names))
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
-- A change belongs to the hour of its last event, unless `buckets` has its days and hours under its position.
-- `kind` has the keys of the `records` and their `buckets`, the set of `refused_campaigns`, and `admit`, which says
-- whether a new record may be made. Its list `clicked` gets the ids that gained clicks.
-- Returns the impressions and clicks that were added, in all and by hour.
--
-- This loop is most of Redis's work, so it keeps each number in a local: n is impressions and k is clicks, and
-- n1 to n3 and k1 to k3 are their recent counts at each half-life.
local function add_changes(kind, ids, campaigns, changes, at, buckets, step)
  local read, write, sub, max = struct.unpack, struct.pack, string.sub, math.max
  local refused_campaigns, clicked = kind.refused_campaigns, kind.clicked
  local records = redis.call('HMGET', kind.records, unpack(ids))
  -- `updates` holds ids and records in turn, and `corrected` says where a corrected ad's record stands in it.
  local updates, size, corrected = {}, 0, {}
  local added_impressions, added_clicks = 0, 0
  local hour_at, day_of = calendar_of(step.history.zone)
  local hourly_n, hourly_k = {}, {}
  local entry_changes, entry_size = {}, 0

  for i = 1, #ids do
    local n, k, first, last, campaign_time, n1, n2, n3, k1, k2, k3, campaign_index, events = read(CHANGE, changes, at)
    at = at + CHANGE_BYTES
    local id, campaign = ids[i], campaigns[campaign_index + 1]
    local is_correction = events == 0
    local place = is_correction and corrected[id]
    local old = place and updates[place] or records[i]

    if old or kind.admit(id, events) then
      if refused_campaigns[campaign] then
        refuse('too_many_campaigns', events, campaign, step.limits)
        campaign, campaign_time = '', 0
      end
      added_impressions = added_impressions + n
      added_clicks = added_clicks + k
      if k > 0 then clicked[#clicked + 1] = id end

      -- The ad's entry in BUCKETS only changes if this change lists its buckets, or belongs to another hour.
      local entry_change = buckets[i]
      local hour = hour_at[last - last % QUARTER_MS]
      if entry_change then
        local hours = entry_change[2]
        for j = 1, #hours, 3 do
          local each = hours[j]
          hourly_n[each], hourly_k[each] = (hourly_n[each] or 0) + hours[j + 1], (hourly_k[each] or 0) + hours[j + 2]
        end
      elseif last > 0 then
        hourly_n[hour], hourly_k[hour] = (hourly_n[hour] or 0) + n, (hourly_k[hour] or 0) + k
      end

      if old then
        local old_n, old_k, old_first, old_last, old_campaign_time, old_n1, old_n2, old_n3, old_k1, old_k2, old_k3 =
          read(RECORD, old)
        local same_hour = hour == hour_at[old_last - old_last % QUARTER_MS] and (last > 0) == (old_last > 0)
        if not (same_hour or entry_change) then entry_change = last > 0 and IN_HOUR[hour] or NO_BUCKETS end
        n, k = n + old_n, k + old_k
        if first == 0 or (old_first > 0 and old_first < first) then first = old_first end

        -- The side with the earlier last event decays to the later, so the order of arrival does not matter.
        local age = last - old_last
        if age < 0 then
          last, age = old_last, -age
          n1, n2, n3, old_n1, old_n2, old_n3 = old_n1, old_n2, old_n3, n1, n2, n3
          k1, k2, k3, old_k1, old_k2, old_k3 = old_k1, old_k2, old_k3, k1, k2, k3
        end
        local decay1, decay2, decay3 = 0.5 ^ (age / HALF_LIFE_1), 0.5 ^ (age / HALF_LIFE_2), 0.5 ^ (age / HALF_LIFE_3)
        n1, n2, n3 = n1 + old_n1 * decay1, n2 + old_n2 * decay2, n3 + old_n3 * decay3
        k1, k2, k3 = k1 + old_k1 * decay1, k2 + old_k2 * decay2, k3 + old_k3 * decay3

        -- The campaign that was named last stays, and on a tie the greater name.
        if campaign == '' or campaign_time <= old_campaign_time then
          local old_campaign = sub(old, RECORD_BYTES + 1)
          if campaign_time < old_campaign_time or not bytewise_after(campaign, old_campaign) then
            campaign, campaign_time = old_campaign, old_campaign_time
          end
        end
      end

      -- A correction can take from an ad that was reset meanwhile.
      if is_correction then
        if n < 0 then added_impressions, n = added_impressions - n, 0 end
        if k < 0 then added_clicks, k = added_clicks - k, 0 end
        n1, n2, n3 = max(n1, 0), max(n2, 0), max(n3, 0)
        k1, k2, k3 = max(k1, 0), max(k2, 0), max(k3, 0)
      end

      if not place then
        updates[size + 1] = id
        size = size + 2
        place = size
        if is_correction then corrected[id] = place end
      end
      updates[place] = write(NAMED_RECORD, n, k, first, last, campaign_time, n1, n2, n3, k1, k2, k3, campaign)
      if entry_change then
        entry_changes[entry_size + 1], entry_changes[entry_size + 2] = id, old
        entry_changes[entry_size + 3], entry_changes[entry_size + 4] = updates[place], entry_change
        entry_size = entry_size + 4
      end
    end
  end

  if size > 0 then redis.call('HSET', kind.records, unpack(updates)) end
  update_entries(kind.buckets, entry_changes, step.history.days, hour_at, day_of)
  return added_impressions, added_clicks, hourly_n, hourly_k
end

-- Adds changes to ads, and to the shard's totals and hours. Returns the set of ids that there was no room for.
local function add_counts(ids, campaigns, changes, at, buckets, step)
  local room, turned_away = step.limits.ads - redis.call('HLEN', ADS), {}
  local function admit(id, events)
    room = room - 1
    if room >= 0 then return true end
    refuse('too_many_ads', events, id, step.limits)
    turned_away[id] = true
    return false
  end
  local ads = {records = ADS, buckets = BUCKETS, admit = admit, clicked = step.clicked_ads}
  ads.refused_campaigns = admit_campaigns(campaigns, step.limits)

  local impressions, clicks, hourly_n, hourly_k = add_changes(ads, ids, campaigns, changes, at, buckets, step)
  add_store_hours(hourly_n, hourly_k, step.history.days)
  tally('impressions', impressions)
  tally('clicks', clicks)
  return turned_away
end
