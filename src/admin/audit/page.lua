#!lua flags=no-writes
-- Reads one part of the audit log, newest first.
-- KEYS     lines
-- ARGV     the text before which the lines sort, and how many to return

return redis.call('ZREVRANGEBYLEX', KEYS[1], '(' .. ARGV[1], '-', 'LIMIT', 0, ARGV[2])
