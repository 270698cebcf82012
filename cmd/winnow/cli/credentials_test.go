package cli_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/cmd/winnow/cli"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/stages/search"
	"github.com/winnowfeed/winnow/store/redis"
	"github.com/winnowfeed/winnow/store/scylla"
)

const marker = "MARKER-0123456789"

// everythingPrinted returns a command's output, log and error.
func everythingPrinted(t *testing.T, args ...string) string {
	var out strings.Builder
	cmd := cli.Command()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.ExecuteContext(t.Context())
	return fmt.Sprint(&out, err)
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	t.Setenv("SECRET", marker)
	t.Setenv("SHORT", "MARKER")
	t.Setenv("EMPTY", "")
	const (
		db      = "scylla: {hosts: a, datacenter: dc, username: u, "
		broker  = "kafka: {brokers: a, "
		written = `a secret cannot be written here; write "${NAME}"`
	)
	for text, want := range map[string]string{
		db + `password: "${SECRET}"}`:                         "ok",
		db + `password: "${SECRET}", keyspace: "1"}`:          "keyspace",
		db + `password: "${SECRET}", password_file: f}`:       "both",
		db + `password: MARKER}`:                              ":1: password: " + written,
		db + `password: "MARKER${SECRET}"}`:                   written,
		db + `password: [MARKER]}`:                            written,
		db + `password: *MARKER}`:                             written,
		db + `password: !!int MARKER}`:                        written,
		db + `password:MARKER}`:                               `unknown key "password:..."`,
		db + `pasword: MARKER}`:                               "unknown key",
		db + `password_file: "${SECRET}"}`:                    "no such file",
		db + `tls: {cert_file: feed.yaml, key_file: MARKER}}`: "the key's file: no such file",
		"redis: redis://u:MARKER@a":                           "expected keys and values",
		"redis: {hosts: 'redis://u:MARKER@a'}":                "not a URL",
		"redis: {hosts: a, password: MARKER}":                 written,
		broker + "sasl: {username: u, password: MARKER}}":     written,
		broker + `sasl: {password: "${SECRET}"}}`:             "both a username and a password",
		broker + "sasl: 'u:MARKER'}":                          "expected keys and values",
		"kafka: {brokers: 'u:MARKER@a:9092'}":                 "no credentials",
		"server:\n  token: ${SECRET}":                         "ok",
		"server:\n  token: " + marker:                         ":2: token: " + written,
		"server:\n  token:":                                   written,
		"server:\n  token: ${SHORT}":                          ":2: the token is shorter than 16",
		"server:\n  token: ${EMPTY}":                          "shorter than 16",
		"server:\n  token: ${WINNOW_UNSET}":                   "WINNOW_UNSET is not set",
		"server:\n  admin_token: MARKER":                      "admin_token_file",
		"server:\n  admin_token_file: ${SECRET}":              ":2: the secret's file: no such file",
		"server:\n  tls:":                                     "needs both",
		"history: {remote: 'a:1', token: MARKER}":             written,
		`feature_store: {remote: 'a:1', token: "${SHORT}"}`:   "shorter than 16",
	} {
		path := writeFile(t, "feed.yaml", text)
		checked := everythingPrinted(t, "check", "--config", path)
		if !strings.Contains(checked, want) {
			t.Errorf("%s: got %s, want %s", text, checked, want)
		}
		all := checked + everythingPrinted(t, "migrate", "--print", "--config", path)
		if cfg, err := winnow.LoadConfig(path); err == nil && want == "ok" {
			all += fmt.Sprintf("%+v %+v", cfg, cfg.Scylla)
		}
		if strings.Contains(all, "MARKER") {
			t.Errorf("%s printed the secret:\n%s", text, all)
		}
	}
	if out := everythingPrinted(t, "history", "u", "--grpc", "u:MARKER@a:1"); strings.Contains(out, "MARKER") || !strings.Contains(out, "no credentials") {
		t.Error(out)
	}
}

func TestConfigStructsHideTheirPasswords(t *testing.T) {
	for _, c := range []any{
		scylla.Config{Username: "ann", Password: marker},
		&redis.Config{Username: "ann", Password: marker},
		kafka.Config{Username: "ann", Password: marker},
		search.ClientConfig{Username: "ann", Password: marker, APIKey: marker},
	} {
		var out bytes.Buffer
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s", c)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", c)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", c)
		if strings.Contains(out.String(), "MARKER") || strings.Count(out.String(), "ann") != 6 {
			t.Error(&out)
		}
	}
}

func TestServeRefusesToListenOpenly(t *testing.T) {
	t.Setenv("WINNOW_TOKEN", "")
	args := []string{"serve", "--data", t.TempDir(), "--http", "0.0.0.0:0", "--grpc", ""}
	if out := everythingPrinted(t, args...); !strings.Contains(out, "no authentication: set WINNOW_TOKEN") {
		t.Error(out)
	}
	t.Setenv("WINNOW_TOKEN", "MARKER")
	if out := everythingPrinted(t, args...); !strings.Contains(out, "WINNOW_TOKEN: the token is shorter") || strings.Contains(out, "MARKER") {
		t.Error(out)
	}
}
