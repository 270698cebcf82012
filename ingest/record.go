package ingest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"

	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// Key returns what the event is known by: its ID or, without one, a 128-bit hash
// of its other fields. Setting ID to Key keeps the event's identity, so code that
// moves events in time does that first. An event with neither ID nor Time has the
// key "", and is new each time that it is written.
func (e Event) Key() string {
	if e.ID != "" || e.Time.IsZero() {
		return e.ID
	}
	e.Action = tile.FoldAction(e.Action)
	b := wire.AppendString(make([]byte, 0, 128), e.User)
	b = binary.AppendVarint(b, e.Time.Unix())
	b = binary.AppendUvarint(b, uint64(e.Time.Nanosecond()))
	sum := sha256.Sum256(e.appendDeed(b))
	return hex.EncodeToString(sum[:16])
}

// appendDeed appends what the user did: the item, the action and any value.
func (e *Event) appendDeed(b []byte) []byte {
	b = wire.AppendString(wire.AppendString(b, e.Item), e.Action)
	if e.HasValue {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(e.Value))
	}
	return b
}

// Validate says why [Writer.Write] would refuse the event, or returns nil.
func (e Event) Validate() error {
	fields := [...]struct{ name, text string }{{"user", e.User}, {"item", e.Item}, {"action", e.Action}, {"id", e.ID}}
	for _, f := range fields {
		if f.name == "id" && f.text == "" {
			continue
		}
		if err := pipeline.CheckID(f.text); err != nil {
			return fmt.Errorf("%s %w", f.name, err)
		}
	}
	if e.HasValue && (math.IsNaN(e.Value) || math.IsInf(e.Value, 0)) {
		return fmt.Errorf("value %v is not a finite number", e.Value)
	}
	if e.HasValue && math.Abs(e.Value) > tile.MaxValue {
		return fmt.Errorf("value %v is beyond the limit of ±%v", e.Value, tile.MaxValue)
	}
	if e.Time.Year() < 0 {
		return fmt.Errorf("time is in the year %d", e.Time.Year())
	}
	return nil
}
