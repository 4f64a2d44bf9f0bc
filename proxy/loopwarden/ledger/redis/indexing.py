"""The scripts of the index of tallies in Redis. `scripts.py` lists its keys.

A write only notes that a run has changed, and when. Any replica then tallies the run as the store
has it, so the index never holds what one replica alone believes.
"""

from loopwarden.ledger.redis.scripts import PREFIX

TALLIES = f"{PREFIX}tallies"
UNINDEXED = f"{PREFIX}unindexed"

# Returns runs that have changed, the latest first, each with when it did. At first, that is all.
CHANGED = f"""
local count, ttl = unpack(ARGV)
if redis.call('EXPIRE', '{PREFIX}indexed', ttl) == 0 then
    redis.call('SET', '{PREFIX}indexed', 1, 'EX', ttl)
    redis.call('ZUNIONSTORE', '{UNINDEXED}', 2, '{UNINDEXED}', '{PREFIX}runs', 'AGGREGATE', 'MAX')
    redis.call('EXPIRE', '{UNINDEXED}', ttl)
end
return redis.call('ZREVRANGE', '{UNINDEXED}', 0, count - 1, 'WITHSCORES')
"""

# After the time to live, each four arguments are a run's id, when it changed, when it started, and
# its tally. A run that is no longer noted has a later tally. One that changed again stays noted.
SAVE = f"""
for i = 2, #ARGV, 4 do
    local id, changed, started, tally = unpack(ARGV, i, i + 3)
    local noted = redis.call('ZSCORE', '{UNINDEXED}', id)
    if noted and tally ~= '' then
        local old = redis.call('GET', '{PREFIX}tally:' .. id)
        if old then redis.call('ZREM', '{TALLIES}', old) end
        redis.call('SET', '{PREFIX}tally:' .. id, tally, 'EX', ARGV[1])
        redis.call('ZADD', '{TALLIES}', started, tally)
    end
    if noted == changed then redis.call('ZREM', '{UNINDEXED}', id) end
end
redis.call('EXPIRE', '{TALLIES}', ARGV[1])
"""

# Returns about `count` tallies as one MessagePack array, since the client is slow at many strings,
# and where the next page begins. Runs of one time share a page.
PAGE = f"""
local from, to, count = unpack(ARGV)
local last = redis.call('ZRANGEBYSCORE', '{TALLIES}', from, to, 'WITHSCORES', 'LIMIT', count, 1)[2]
local found = redis.call('ZRANGEBYSCORE', '{TALLIES}', from, last or to)
return {{struct.pack('>BI4', 0xdd, #found) .. table.concat(found), last and '(' .. last or ''}}
"""
