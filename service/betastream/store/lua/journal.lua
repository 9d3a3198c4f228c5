-- Adds the entry ARGV[2] to the journal, unless one stands under ARGV[1]. Only a script may write to a full Redis.
redis.call('HSETNX', HISTORY, ARGV[1], ARGV[2])
