package kv

import (
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

func (s *DB) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		FS:                 s.disk,
		Lock:               s.lock,
		Logger:             logger{s.Logger},
		CacheSize:          s.Cache,
		MemTableSize:       s.Buffer,
		FormatMajorVersion: pebble.FormatValueSeparation, // named, so that a newer Pebble upgrades nothing unasked
		// High enough that the files which a bulk load leaves unmerged hold up no write.
		L0StopWritesThreshold: 48,
		EventListener:         s.listener(),
	}
	if s.Bulk {
		options.L0CompactionThreshold, options.LBaseMaxBytes = 24, 256<<20
	}
	if s.Volatile {
		options.DisableWAL = true
		options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // deeper levels inherit it
	return options
}
