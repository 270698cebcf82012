//go:build integration && linux

package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"testing"
)

// A cqlMeter is a proxy that counts what passes between its clients and a CQL server. It reads
// version 4 of the native protocol, with no compression, so it can measure any build.
type cqlMeter struct {
	addr string

	mu       sync.Mutex
	prepared map[string]cqlStatement // by the server's id
	counts   cqlCounts
}

type cqlStatement struct {
	table string
	reads bool
}

type cqlCounts struct {
	requests, featureQueries, rowsRead, rowsWritten float64
	byTable                                         map[string]int
}

// Opcodes of the native protocol, and the kinds of a result.
const (
	cqlResult, cqlPrepare, cqlExecute, cqlBatch = 8, 9, 10, 13
	cqlRows, cqlPrepared                        = 2, 4
)

var cqlTable = regexp.MustCompile(`^(SELECT)?.*?"?\.\"?(\w+)`)

func newCQLMeter(t testing.TB, server string) *cqlMeter {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	m := &cqlMeter{addr: l.Addr().String(), prepared: map[string]cqlStatement{}}
	m.take()
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			upstream, preparing := must(net.Dial("tcp", server)), map[uint16]cqlStatement{}
			go m.relay(upstream, client, preparing)
			go m.relay(client, upstream, preparing)
		}
	}()
	return m
}

// take returns the counts since it was last called.
func (m *cqlMeter) take() cqlCounts {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.counts
	m.counts = cqlCounts{byTable: map[string]int{}}
	return counts
}

// relay passes frames one way. Preparing has the connection's statements that await an id.
func (m *cqlMeter) relay(to, from net.Conn, preparing map[uint16]cqlStatement) {
	defer to.Close()
	const headerSize = 9
	in, out, frame := bufio.NewReaderSize(from, 1<<16), bufio.NewWriterSize(to, 1<<16), []byte(nil)
	for {
		header, err := in.Peek(headerSize)
		if err != nil {
			return
		}
		size := headerSize + int(binary.BigEndian.Uint32(header[5:]))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		if flags := frame[1]; flags == 0 { // Others put a warning or the like before the body.
			m.count(frame[4], binary.BigEndian.Uint16(frame[2:]), frame[headerSize:], preparing)
		}
		if _, err := out.Write(frame); err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func (m *cqlMeter) count(opcode byte, stream uint16, body []byte, preparing map[uint16]cqlStatement) {
	m.mu.Lock()
	defer m.mu.Unlock()
	short := func(b []byte) string { return string(b[2 : 2+binary.BigEndian.Uint16(b)]) }
	number := func(at int) int { return int(binary.BigEndian.Uint32(body[at:])) }
	switch {
	case opcode == cqlPrepare:
		if match := cqlTable.FindSubmatch(body[4:]); match != nil {
			preparing[stream] = cqlStatement{table: string(match[2]), reads: len(match[1]) > 0}
		}
	case opcode == cqlResult && number(0) == cqlPrepared:
		m.prepared[short(body[4:])] = preparing[stream]
	case opcode == cqlExecute:
		st := m.prepared[short(body)]
		m.counts.requests++
		m.counts.byTable[st.table]++
		if !st.reads {
			m.counts.rowsWritten++
		} else if !slices.Contains([]string{"sent", "viewed", "served", "logged", "local", "schema_version"}, st.table) {
			m.counts.featureQueries++
		}
	case opcode == cqlBatch:
		m.counts.requests++
		m.counts.rowsWritten += float64(binary.BigEndian.Uint16(body[1:]))
	case opcode == cqlResult && number(0) == cqlRows:
		const morePages, noMetadata = 2, 4
		at, flags := 12, number(4)
		if flags&morePages != 0 {
			at += 4 + number(at)
		}
		if flags&noMetadata != 0 { // as for every prepared statement
			m.counts.rowsRead += float64(number(at))
		}
	}
}
