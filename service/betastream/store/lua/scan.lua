-- From the cursor in ARGV: the next cursor, a page of ids and records in turn, and those ads' entries in BUCKETS and
-- RETRACTED. An entry only makes sense beside the record of the same moment, so this is a script. Needs no other file.
local cursor, page = unpack(redis.call('HSCAN', ADS, ARGV[1], 'COUNT', 250))
local ids, retracted = {}, {}
for i = 1, #page / 2 do ids[i] = page[2 * i - 1] end
if #ids == 0 then return {cursor, page, {}, {}} end
if redis.call('EXISTS', RETRACTED) == 1 then
  for i, id in ipairs(ids) do retracted[i] = NO_COMBINATION .. id end
  retracted = redis.call('HMGET', RETRACTED, unpack(retracted))
end
return {cursor, page, redis.call('HMGET', BUCKETS, unpack(ids)), retracted}
