//go:build integration

package flink_test

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// A relay stands between the job and the database, which other tests share.
type relay struct {
	net.Listener
	mu   sync.Mutex // held during an outage
	link context.Context
	cut  context.CancelFunc
}

func startRelay(t testing.TB, target string) *relay {
	r := &relay{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	r.link, r.cut = context.WithCancel(t.Context())
	t.Cleanup(func() { r.Close(); r.cutOff(0) })
	go func() {
		for client, err := r.Accept(); err == nil; client, err = r.Accept() {
			go r.pass(client, target)
		}
	}()
	return r
}

func (r *relay) pass(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	r.mu.Lock()
	context.AfterFunc(r.link, func() { server.Close() })
	r.mu.Unlock()
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	_, _ = io.Copy(client, server)
}

// cutOff breaks every connection, and leaves new ones unanswered for a while.
func (r *relay) cutOff(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
	time.Sleep(d)
	r.link, r.cut = context.WithCancel(context.Background())
}
