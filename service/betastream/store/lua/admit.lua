-- Gives places to the segments in ARGV[2...], while their dimensions have fewer than ARGV[1] values.
-- Returns every segment that has one. Needs no other file.
local values = {}
local function dimension_of(segment) return segment:match('^[^=]*') end
for _, segment in ipairs(redis.call('HKEYS', SEGMENTS)) do
  values[dimension_of(segment)] = (values[dimension_of(segment)] or 0) + 1
end
for i = 2, #ARGV do
  local dimension = dimension_of(ARGV[i])
  local taken = values[dimension] or 0
  if taken < tonumber(ARGV[1]) then values[dimension] = taken + redis.call('HSETNX', SEGMENTS, ARGV[i], '') end
end
return redis.call('HKEYS', SEGMENTS)
