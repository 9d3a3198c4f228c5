-- Stores a process's report. ARGV holds `workers` or `replicas`, the process's name, and its report.
-- This is a script so that it also works when Redis is full, which is when a worker has most to say.
-- Needs no other file.
redis.call('HSET', ARGV[1] == 'workers' and WORKERS or REPLICAS, ARGV[2], ARGV[3])
