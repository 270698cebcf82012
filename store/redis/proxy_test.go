//go:build integration

package redis_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/redis"
	"github.com/winnowfeed/winnow/store/storetest"
)

// proxy passes each connection on to the server of the moment, and each command through alter.
func proxy(t *testing.T, server func() string, alter func(command []string) []string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", server())
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() { _, _ = io.Copy(client, upstream) }()
		for in := bufio.NewReader(client); ; {
			command, err := readCommand(in)
			if err != nil {
				return
			}
			command = alter(command)
			text := fmt.Appendf(nil, "*%d\r\n", len(command))
			for _, word := range command {
				text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
			}
			_, _ = upstream.Write(text)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func readCommand(in *bufio.Reader) (command []string, err error) {
	length := func() (int, error) {
		line, err := in.ReadString('\n')
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(line[1:]))
	}
	words, err := length()
	for range words {
		n, err := length()
		if err != nil {
			return nil, err
		}
		word := make([]byte, n+len("\r\n"))
		if _, err := io.ReadFull(in, word); err != nil {
			return nil, err
		}
		command = append(command, string(word[:n]))
	}
	return command, err
}

func TestIntegrationShardingProxy(t *testing.T) {
	server := storetest.Redis(t).Addr
	for name, tag := range map[string]*regexp.Regexp{
		"AsACluster": regexp.MustCompile(`(?s)^.*?\{(.*?)\}`), "AsRedisEnterprise": regexp.MustCompile(`.*\{(.*)\}.*`),
	} {
		t.Run(name, func(t *testing.T) {
			addr := proxy(t, func() string { return server }, func(command []string) []string {
				if command[0] != "EVAL" {
					return command
				}
				keys := command[3 : 3+must(strconv.Atoi(command[2]))]
				for _, key := range keys {
					if tag.FindStringSubmatch(key)[1] != tag.FindStringSubmatch(keys[0])[1] {
						return []string{"EVAL", "return redis.error_reply('CROSSSLOT Keys in request do not hash to the same slot')", "0"}
					}
				}
				return command
			})
			s, random := open(t, redis.Config{Hosts: []string{addr}, Prefix: storetest.Name(t)}), rand.New(rand.NewPCG(1, 1))
			var ids []pipeline.ID
			var cells []featureclient.Cell
			for i := range 5000 {
				ids = append(ids, pipeline.ID(random.Uint64()))
				cells = append(cells, featureclient.Cell{ID: ids[i], Field: featureclient.PackedField, Value: fmt.Append(nil, i)})
			}
			check(s.WriteCells(t.Context(), "table", cells))
			for i, value := range must(s.ReadCells(t.Context(), "table", ids, []uint32{featureclient.PackedField})) {
				if string(value) != fmt.Sprint(i) {
					t.Fatalf("row %d is %q", i, value)
				}
			}
		})
	}
}

func TestIntegrationFailover(t *testing.T) {
	first, second := testproc.FreeAddr(t), testproc.FreeAddr(t)
	serve(t, first)
	var primary atomic.Pointer[string] // where the host's name leads
	primary.Store(&first)
	s := open(t, redis.Config{Hosts: []string{proxy(t, func() string { return *primary.Load() }, func(c []string) []string { return c })}})
	c := client(t, s, oneFloat(featureclient.Packed, 0))
	check(put(t, c))

	do(t, plain(t, first), "REPLICAOF", "127.0.0.1", port(second))
	eventually(t, "the breaker of writes opens", func() bool {
		err := put(t, c)
		if !errors.Is(err, pipeline.ErrUnavailable) {
			t.Fatalf("a write to a replica gave %v", err)
		}
		return strings.Contains(err.Error(), "breaker")
	})
	if f, err := get(t, c); f != 7 {
		t.Errorf("while writes fail, a read gave %v, error %v", f, err)
	}

	serve(t, second)
	primary.Store(&second)
	eventually(t, "writes reach the new primary", func() bool { return put(t, c) == nil })
	if must(do(t, plain(t, second), "DBSIZE").AsInt64()) == 0 {
		t.Error("the new primary is empty")
	}
}
