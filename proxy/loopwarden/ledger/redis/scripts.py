"""The keys in Redis, and the scripts that read and write them. Every key expires.

    format            the ledger's format          writes:ID     how often a process has written
    run:ID            a hash: the run, its length and index keys, and a field for each record
    entries:ID        a hash, by position          passages:ID   the same, for the transcript
    account:NAME      a hash of sums               link:ID       a hash: a link, and its place
    tip:N, mark:N     run ids, by time             edit:N        the run that edited at a link
    runs              every run's id, by time      holds         each open hold's run
    writer:ID         the number of the last sums that a process has added
    tallies           every run's tally, by start  tally:ID      the same, for one run
    unindexed         changed runs' ids, by time   indexed       set once all runs have been noted

The scripts work out their own keys, so Redis Cluster is not supported.
"""

from loopwarden.ledger.sieve import TASK_BYTES
from loopwarden.ledger.store import MOST_CANDIDATES
from loopwarden.trajectory.transcript import TASK

PREFIX = "loopwarden:"
RECORD = "record:"

# ARGV: how many run ids follow, those ids, and then the keys of the indexes to look in.
FIND = f"""
local ids, found, seen = {{}}, {{}}, {{}}
for i = 2, #ARGV do
    local more = {{ARGV[i]}}
    if i > ARGV[1] + 1 then more = redis.call('ZREVRANGE', ARGV[i], 0, {MOST_CANDIDATES - 1}) end
    for _, id in ipairs(more) do table.insert(ids, id) end
end
for _, id in ipairs(ids) do
    local run = seen[id] and {{}} or redis.call('HGETALL', '{PREFIX}run:' .. id)
    seen[id] = true
    if #run > 0 then
        table.insert(found, {{run, redis.call('HGETALL', '{PREFIX}account:' .. id)}})
    end
end
return found
"""

# How many fields each run has. The lists go as JSON, which costs far less than a long reply.
SIZES = f"""
local sizes = {{}}
for i, id in ipairs(cjson.decode(ARGV[1])) do
    sizes[i] = redis.call('HLEN', '{PREFIX}run:' .. id)
end
return '[' .. table.concat(sizes, ',') .. ']'
"""

# As `Sieve.passes`. Returns the edge, and the runs that pass. ARGV: the exclusive time to begin at,
# how many runs to look at, and the sieve. It comes as counted lists: its parts, and then its words.
SIFT = f"""
local at = 2
local function take() at = at + 1 return ARGV[at] end
local function list(read)
    local items = {{}}
    for i = 1, tonumber(take()) do items[i] = read() end
    return items
end
local function choices() return list(take) end
local parts = list(choices)
local words = list(choices)
local function holds(packed, wanted)
    for _, any_of in ipairs(wanted) do
        local found = false
        for _, one in ipairs(any_of) do found = found or string.find(packed, one, 1, true) end
        if not found then return false end
    end
    return true
end
local index, before, passed = '{PREFIX}runs', ARGV[1], {{}}
local last = redis.call(
    'ZREVRANGEBYSCORE', index, before, '-inf', 'WITHSCORES', 'LIMIT', ARGV[2] - 1, 1)
for _, id in ipairs(redis.call('ZREVRANGEBYSCORE', index, before, last[2] or '-inf')) do
    local run = redis.call('HGET', '{PREFIX}run:' .. id, 'run')
    local passes = run and holds(run, parts)
    if passes and #words > 0 then
        local task = redis.call('HGET', '{PREFIX}passages:' .. id, '{TASK}') or ''
        passes = holds(string.lower(run .. string.sub(task, 1, {TASK_BYTES})), words)
    end
    if passes then table.insert(passed, run) end
end
return {{last[2] or '', passed}}
"""

# A replica that is behind must not move a run back, nor undo the answer to its latest request.
SAVE_RUN = f"""
local id, body, length, updated, ttl, tip, mark, answered = unpack(ARGV)
local key = '{PREFIX}run:' .. id
local held = redis.call('HMGET', key, 'length', 'tip', 'mark', 'answered')
local request = length .. ' ' .. updated
local undoes_answer = held[4] == request and answered == '0'
if tonumber(held[1] or 0) <= tonumber(length) and not undoes_answer then
    for i = 2, 3 do
        if held[i] and held[i] ~= '' then redis.call('ZREM', held[i], id) end
    end
    redis.call('HSET', key, 'run', body, 'length', length, 'tip', tip, 'mark', mark)
    if answered == '1' then redis.call('HSET', key, 'answered', request) end
    for _, index in ipairs({{tip, mark, '{PREFIX}runs'}}) do
        if index ~= '' then
            redis.call('ZADD', index, updated, id)
            redis.call('EXPIRE', index, ttl)
        end
    end
end
for _, kind in ipairs({{'run:', 'entries:', 'account:'}}) do
    redis.call('EXPIRE', '{PREFIX}' .. kind .. id, ttl)
end
"""

# Nor a conversation, whose one id stands for a later place after each reply.
SAVE_LINK = """
local key, body, run, at, ttl = unpack(ARGV)
local held = redis.call('HMGET', key, 'run', 'at')
if held[1] == run and tonumber(held[2]) > tonumber(at) then return end
redis.call('HSET', key, 'link', body, 'run', run, 'at', at)
redis.call('EXPIRE', key, ttl)
"""

# Returns the record that was there first, if any. A restored hold may come after its decision.
SAVE_RECORD = f"""
local id, field, body, opens, closes, ttl = unpack(ARGV)
local key = '{PREFIX}run:' .. id
if redis.call('HSETNX', key, field, body) == 0 then return redis.call('HGET', key, field) end
if opens ~= '' and redis.call('HEXISTS', key, '{RECORD}decision:' .. opens) == 0 then
    redis.call('HSET', '{PREFIX}holds', opens, id)
    redis.call('EXPIRE', '{PREFIX}holds', ttl)
end
if closes ~= '' then redis.call('HDEL', '{PREFIX}holds', closes) end
"""

# A write that timed out may still arrive, before or after the one that repeats it.
# After the first three arguments, each three are an account's key, a sum's name and an amount.
ADD = f"""
local writer, number, ttl = '{PREFIX}writer:' .. ARGV[1], ARGV[2], ARGV[3]
if tonumber(redis.call('GET', writer) or 0) >= tonumber(number) then return end
redis.call('SET', writer, number, 'EX', ttl)
for i = 4, #ARGV, 3 do
    redis.call('HINCRBYFLOAT', ARGV[i], ARGV[i + 1], ARGV[i + 2])
    redis.call('EXPIRE', ARGV[i], ttl)
end
"""

# Raises sums to at least these amounts. After the time to live, the arguments are as for `ADD`.
RAISE = """
for i = 2, #ARGV, 3 do
    if tonumber(redis.call('HGET', ARGV[i], ARGV[i + 1]) or 0) < tonumber(ARGV[i + 2]) then
        redis.call('HSET', ARGV[i], ARGV[i + 1], ARGV[i + 2])
        redis.call('EXPIRE', ARGV[i], ARGV[1])
    end
end
"""
