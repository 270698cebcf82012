package redis

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// A script holds up the whole server, so it stops taking rows at either limit.
const (
	cellsPerScript = 256
	bytesPerScript = 256 << 10
	// A round trip takes no more scripts once it has as much as this many full ones.
	scriptsPerTrip = 16
)

// putScript takes, for each key, its expiry in Unix milliseconds (0 for never), a
// count, and so many pairs of field and value. An empty field is a packed row.
// Its rule is that of Cell.Replaces, but an equal value takes the new expiry.
const putScript = `
local function replaces(new, old)
  if not old or #old < 8 or old:byte(1) ~= new:byte(1) or old == new then return true end
  -- Byte by byte, since < follows the server's locale.
  for i = 2, math.min(#new, #old) do
    local a, b = new:byte(i), old:byte(i)
    if a ~= b then return a > b end
  end
  return #new > #old
end

local at = 1
for _, key in ipairs(KEYS) do
  local expires, count = ARGV[at], tonumber(ARGV[at + 1])
  if ARGV[at + 2] == '' then
    local row = ARGV[at + 3]
    if replaces(row, redis.call('GET', key)) then
      if expires == '0' then redis.call('SET', key, row) else redis.call('SET', key, row, 'PXAT', expires) end
    end
  else
    local existed, changed = redis.call('EXISTS', key) == 1, false
    for i = at + 2, at + 2 * count, 2 do
      if replaces(ARGV[i + 1], redis.call('HGET', key, ARGV[i])) then
        redis.call('HSET', key, ARGV[i], ARGV[i + 1])
        changed = true
      end
    end
    -- A hash lives as long as its last field.
    if not changed then
    elseif expires == '0' then redis.call('PERSIST', key)
    elseif existed then redis.call('PEXPIREAT', key, expires, 'GT')
    else redis.call('PEXPIREAT', key, expires) end
  end
  at = at + 2 + 2 * count
end
return 0`

// WriteCells implements [featureclient.FamilyStore]. The cells of one id change together.
func (s *Store) WriteCells(ctx context.Context, table string, cells []featureclient.Cell) error {
	if err := s.connected(); err != nil {
		return err
	}
	var ids []pipeline.ID
	var rows [][]featureclient.Cell
	for len(cells) > 0 {
		n := 1
		for n < len(cells) && cells[n].ID == cells[0].ID {
			n++
		}
		ids, rows, cells = append(ids, cells[0].ID), append(rows, cells[:n]), cells[n:]
	}
	keys := s.keys(table, ids)
	var scripts []rueidis.LuaExec
	for _, group := range s.writeGroups(ids, keys) {
		count, size := cellsPerScript, 0
		for _, i := range group {
			if count >= cellsPerScript || size >= bytesPerScript {
				scripts, count, size = append(scripts, rueidis.LuaExec{}), 0, 0
			}
			script := &scripts[len(scripts)-1]
			script.Keys = append(script.Keys, keys[i])
			script.Args = append(script.Args, strconv.FormatInt(expiry(rows[i]), 10), strconv.Itoa(len(rows[i])))
			for _, c := range rows[i] {
				var field string
				if c.Field != featureclient.PackedField {
					field = fieldName(c.Field)
				}
				script.Args = append(script.Args, field, rueidis.BinaryString(c.Value))
				count, size = count+1, size+len(c.Value)
			}
		}
	}
	for len(scripts) > 0 {
		trip := firstTrip(scripts)
		if err := s.write(ctx, func(ctx context.Context) error { return s.run(ctx, trip) }); err != nil {
			return err
		}
		scripts = scripts[len(trip):]
	}
	return ctx.Err()
}

// firstTrip returns the first scripts, as many as one round trip takes.
func firstTrip(scripts []rueidis.LuaExec) []rueidis.LuaExec {
	cells, size := 0, 0
	for i, script := range scripts {
		if cells >= scriptsPerTrip*cellsPerScript || size >= scriptsPerTrip*bytesPerScript {
			return scripts[:i]
		}
		cells += len(script.Args)/2 - len(script.Keys)
		for _, arg := range script.Args {
			size += len(arg)
		}
	}
	return scripts
}

// write makes a round trip that changes something, and that is safe to repeat. After a failover
// the host's name leads to the new primary, but open connections stay with the one that was demoted.
func (s *Store) write(ctx context.Context, trip func(context.Context) error) error {
	return s.call(ctx, s.writes, func(ctx context.Context) error {
		err := trip(ctx)
		if refusal, ok := errors.AsType[*rueidis.RedisError](err); ok && strings.Contains(refusal.Error(), "READONLY") {
			s.dialer.hangUp()
			return trip(ctx)
		}
		return err
	})
}

// run sends the script's text each time. It is small beside the rows, and so a
// write needs no node but those of its keys, and none that remembers the script.
func (s *Store) run(ctx context.Context, scripts []rueidis.LuaExec) error {
	commands := make(rueidis.Commands, len(scripts))
	for i, script := range scripts {
		commands[i] = s.client.B().Eval().Script(putScript).Numkeys(int64(len(script.Keys))).Key(script.Keys...).Arg(script.Args...).Build().ToRetryable()
	}
	for _, result := range s.client.DoMulti(ctx, commands...) {
		if err := result.Error(); err != nil {
			return err
		}
	}
	return nil
}

// expiry returns when all of a row's cells have expired, or 0 for never.
func expiry(row []featureclient.Cell) (millis int64) {
	for _, c := range row {
		if c.Expires.IsZero() {
			return 0
		}
		millis = max(millis, c.Expires.UnixMilli()+1, 1)
	}
	return millis
}
