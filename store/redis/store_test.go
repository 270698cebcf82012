//go:build integration

package redis_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/redis"
	"github.com/winnowfeed/winnow/store/storetest"
)

func suite(t *testing.T, addr string) {
	storetest.Families(t, func(t *testing.T) featureclient.FamilyStore {
		return open(t, redis.Config{Hosts: []string{addr}, Prefix: storetest.Name(t)})
	})
}

func TestIntegrationStandalone(t *testing.T) { suite(t, storetest.Redis(t).Addr) }

func TestIntegrationCluster(t *testing.T) {
	addrs := cluster(t)
	suite(t, addrs[0])
	for _, addr := range addrs {
		if n := must(do(t, plain(t, addr), "DBSIZE").AsInt64()); n < 200 {
			t.Errorf("%s holds only %d keys of over 1,100", addr, n)
		}
	}
}

func oneFloat(layout featureclient.Layout, ttl time.Duration) featureclient.Family {
	return featureclient.Family{Name: "a", Layout: layout, TTL: ttl, Features: []featureclient.FamilyFeature{{Name: "f", Type: pipeline.TypeFloat}}}
}

func put(t *testing.T, c *featureclient.Client) error {
	return c.PutFamily(t.Context(), "a", time.Now(), []featureclient.FamilyRow{{ID: "1", Values: map[string]any{"f": 7}}})
}

func get(t *testing.T, c *featureclient.Client) (float64, error) {
	d := pipeline.Data{Name: "f"}
	err := c.Read(t.Context(), featureclient.Item, []pipeline.ID{1}, time.Now(), &d)
	return d.Floats[0], err
}

func TestIntegrationExpiredRowsAreReclaimed(t *testing.T) {
	addr := testproc.FreeAddr(t)
	serve(t, addr)
	s, raw := open(t, redis.Config{Hosts: []string{addr}}), plain(t, addr)
	check(put(t, client(t, s, oneFloat(featureclient.Packed, 300*time.Millisecond))))
	check(put(t, client(t, s, oneFloat(featureclient.Hash, 300*time.Millisecond))))
	eventually(t, "two keys expire and the layout stays", func() bool {
		return strings.Contains(must(do(t, raw, "INFO", "stats").ToString()), "expired_keys:2\r") && must(do(t, raw, "DBSIZE").AsInt64()) == 1
	})
}

func TestIntegrationOutage(t *testing.T) {
	addr := testproc.FreeAddr(t)
	kill := serve(t, addr)
	s := open(t, redis.Config{Hosts: []string{addr}})
	c := client(t, s, oneFloat(featureclient.Packed, 0))
	check(put(t, c))
	kill()
	eventually(t, "the breaker opens", func() bool {
		f, err := get(t, c)
		if !math.IsNaN(f) || !errors.Is(err, pipeline.ErrUnavailable) {
			t.Fatalf("a dead server gave %v, error %v", f, err)
		}
		return strings.Contains(err.Error(), "breaker")
	})
	serve(t, addr)
	eventually(t, "the store recovers", func() bool { return s.Ping(t.Context()) == nil && put(t, c) == nil })
	if f := must(get(t, c)); f != 7 {
		t.Errorf("got %v, want 7", f)
	}

	do(t, plain(t, addr), "CONFIG", "SET", "maxmemory", "1")
	if err := put(t, c); !errors.Is(err, pipeline.ErrOverloaded) || must(get(t, c)) != 7 {
		t.Errorf("a full server gave %v, want ErrOverloaded and reads that work", err)
	}
}

func TestIntegrationTLSAndCredentials(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "pem")
		check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	addr, roots := testproc.FreeAddr(t), x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	serve(t, addr, "--port", "0", "--tls-port", port(addr), "--tls-auth-clients", "no",
		"--tls-cert-file", write("CERTIFICATE", der), "--tls-key-file", write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private))),
		"--user", "default", "off", "--user", "ann", "on", ">secret", "~winnow*", "+@all")

	good := redis.Config{Hosts: []string{addr}, Username: "ann", Password: "secret", TLS: &tls.Config{RootCAs: roots}}
	c := client(t, open(t, good), oneFloat(featureclient.Hash, 0))
	if check(put(t, c)); must(get(t, c)) != 7 {
		t.Error("the value did not come back")
	}
	wrong, distrusting := good, good
	wrong.Password, distrusting.TLS = "other", &tls.Config{}
	for fault, config := range map[string]redis.Config{"WRONGPASS": wrong, "certificate": distrusting} {
		if _, err := redis.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("got %v, want an error with %s", err, fault)
		}
	}
}
