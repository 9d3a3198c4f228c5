-- ARGV holds the length of a time slot, then each open id's digest and entry. Needs expiry.lua and restore.lua.
local join, opened = {slot = tonumber(ARGV[1])}, {}
for i = 2, #ARGV, 2 do restore_entry(ARGV[i], ARGV[i + 1], join, opened) end
list_groups(opened)
