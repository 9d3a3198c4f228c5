-- From the cursor in ARGV: the next cursor, a page of ids and records in turn, and those ads' entries in BUCKETS.
-- An entry only makes sense beside the record of the same moment, so this is a script. Needs no other file.
local cursor, page = unpack(redis.call('HSCAN', ADS, ARGV[1], 'COUNT', 250))
local ids = {}
for i = 1, #page / 2 do ids[i] = page[2 * i - 1] end
return {cursor, page, #ids > 0 and redis.call('HMGET', BUCKETS, unpack(ids)) or {}}
