//go:build integration

package scylla_test

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

const sent, viewed = dedupclient.Sent, dedupclient.Viewed

func config(t *testing.T, hosts ...string) scylla.Config {
	return scylla.Config{Hosts: hosts, Keyspace: storetest.Name(t), Replication: 1, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

func migrate(t *testing.T, cfg scylla.Config) []string {
	t.Helper()
	applied, err := scylla.Migrate(t.Context(), cfg)
	check(t, err)
	return applied
}

func open(t *testing.T, cfg scylla.Config) *scylla.Store {
	t.Helper()
	s, err := scylla.Open(t.Context(), cfg)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// direct returns a plain session, to see the server without the store.
func direct(t *testing.T, addr string) *gocql.Session {
	t.Helper()
	cluster := gocql.NewCluster(addr)
	cluster.Timeout = time.Minute
	session, err := cluster.CreateSession()
	check(t, err)
	t.Cleanup(session.Close)
	return session
}

func put(t *testing.T, s *scylla.Store, user string, kind dedupclient.Kind, at time.Time) error {
	return s.AppendHistory(t.Context(), []dedupclient.Row{{User: user, Kind: kind, Time: at, Items: []byte("x")}})
}

func count(t *testing.T, s *scylla.Store, user string, kind dedupclient.Kind) (n int, err error) {
	err = s.ScanHistory(t.Context(), user, kind, time.Time{}, 10_000, func(dedupclient.Row) bool { n++; return true })
	return n, err
}

func wantRows(t *testing.T, s *scylla.Store, user string, kind dedupclient.Kind, want int) {
	t.Helper()
	if got, err := count(t, s, user, kind); got != want || err != nil {
		t.Errorf("%s has %d %s rows (%v), want %d", user, got, kind, err, want)
	}
}

// A request is a frame of the native protocol on its way to the server.
type request struct {
	header, body []byte
	client       net.Conn
}

// Opcodes of the native protocol.
const opError, opStartup, opAuthenticate, opOptions, opSupported, opQuery, opPrepare, opBatch = 0, 1, 3, 5, 6, 7, 9, 13

// answer replies in the server's place, with prefix and then text.
func (r *request) answer(opcode byte, prefix []byte, text string) {
	r.reply(opcode, appendText(prefix, text))
}

func appendText(body []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(body, uint16(len(text))), text...)
}

func (r *request) reply(opcode byte, body []byte) {
	header := binary.BigEndian.AppendUint32([]byte{0x84, 0, r.header[2], r.header[3], opcode}, uint32(len(body)))
	_, _ = r.client.Write(append(header, body...))
}

func (r *request) refuse(code uint32, message string) {
	r.answer(opError, binary.BigEndian.AppendUint32(nil, code), message)
}

// text returns the statement of a query, or of one that is being prepared.
func (r *request) text() string {
	if r.header[4] != opQuery && r.header[4] != opPrepare {
		return ""
	}
	return string(r.body[4 : 4+binary.BigEndian.Uint32(r.body)])
}

// setText replaces a statement that is not empty.
func (r *request) setText(text string) {
	r.body = slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(text))), []byte(text), r.body[4+len(r.text()):])
}

// proxy stands before a real server, to give it behaviour that only ScyllaDB has or
// that is hard to bring about. It passes on the requests for which pass is true.
func proxy(t *testing.T, server string, pass func(*request) bool) string {
	return proxyAt(t, "127.0.0.1:0", server, func() func(*request) bool { return pass })
}

// proxyAt is a proxy at a given address, which calls accept for the function of each connection.
func proxyAt(t *testing.T, addr, server string, accept func() func(*request) bool) string {
	listener, err := net.Listen("tcp", addr)
	check(t, err)
	var wg sync.WaitGroup
	over, end := context.WithCancel(context.WithoutCancel(t.Context()))
	t.Cleanup(func() { listener.Close(); end(); wg.Wait() })
	serve := func(client net.Conn) {
		defer client.Close()
		// The fork leaves a connection open when it fails to make a session.
		defer context.AfterFunc(over, func() { client.Close() })()
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer upstream.Close()
		pass := accept()
		wg.Go(func() {
			defer client.Close()
			for header, body, ok := readFrame(upstream); ok; header, body, ok = readFrame(upstream) {
				_, _ = client.Write(append(header, body...))
			}
		})
		for header, body, ok := readFrame(client); ok; header, body, ok = readFrame(client) {
			if r := (&request{header, body, client}); pass(r) {
				_, _ = upstream.Write(append(binary.BigEndian.AppendUint32(header[:5], uint32(len(r.body))), r.body...))
			}
		}
	}
	wg.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			wg.Go(func() { serve(client) })
		}
	})
	return listener.Addr().String()
}

func readFrame(r io.Reader) (header, body []byte, ok bool) {
	header = make([]byte, 9)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, nil, false
	}
	body = make([]byte, binary.BigEndian.Uint32(header[5:]))
	_, err := io.ReadFull(r, body)
	return header, body, err == nil
}
